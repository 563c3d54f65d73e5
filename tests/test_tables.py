import io
import json

import openpyxl
import pytest

from corr_demo import CorrDemoError, build_gallery
from corr_demo.datasets.sources import list_photos

pytestmark = pytest.mark.usefixtures("tiny")
CLEAN = 'path,label\ngull/a.jpg,"Gull, herring"\ngull/Möwe 1.jpg,"Gull, herring"\ntern/a.jpg,Tern\n'
PHOTOS = [("gull/Möwe 1.jpg", "Gull, herring"), ("gull/a.jpg", "Gull, herring"), ("tern/a.jpg", "Tern")]


@pytest.fixture
def read(tmp_path):
    for source, _ in PHOTOS:
        (tmp_path / "birds" / source).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "birds" / source).touch()

    def read(content, split="train", name="birds/labels.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list_photos(tmp_path / name, split)

    return read


def separated(separator):
    return CLEAN.replace(", ", "#").replace(",", separator).replace("#", ", ").replace('"', "")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(".jpg", ""),
        CLEAN.replace(".jpg", "").removeprefix("path,label\n"),
        CLEAN.replace(".jpg", "").replace("path", "id") + "Total,3",
        CLEAN.replace("gull/", "/data/local-files/?d=gull/").replace(" 1", "%201").replace("label", "choice"),
        CLEAN.replace("path,label", "id,image_id,dx,site").replace("\ngull", "\n7,gull").replace("\ntern", "\n8,tern"),
        separated(" ").removeprefix("path label\n"),
        'file,Tern,"Gull, herring"\ngull/a.jpg,0,1\nTotal,1,2\ntern/a.jpg,1.0,0E+00\ngull/Möwe 1.jpg, FALSE, TRUE',
        'file,Tern,"Gull, herring",target,site\ngull/a.jpg,0,1,0,a\ntern/a.jpg,1,0,0,b\ngull/Möwe 1.jpg,,1,,c',
        CLEAN.replace(".jpg", "").replace("path,label", "Bild,Art"),
        *map(separated, ";\t|"),
        "sep=;\n" + separated(";"),
        separated("\t").encode("utf-16"),
        CLEAN.replace("path,label", " File Name , CLASS "),
        CLEAN.replace("path,label", "Datei,Art"),
        CLEAN.removeprefix("path,label\n"),
        "Birds, 2026\nExported today\n\n" + CLEAN.replace("\n", "\n,\n\n") + "3 photos,\n",
        CLEAN + CLEAN,
        "Photos,Labels\n" + CLEAN + "Total,3\nLabelled by Lee, May, 2026\n",
        separated(";").removesuffix("\n") + "\nBy Lee, 2026\nAnd Ito, 2025\nAnd Bö, 2024\n",
        CLEAN.replace("/", "\\").replace(".jpg", ".JPG").replace("ö", "o\u0308"),
        CLEAN.replace("gull/", "C:\\Users\\lee\\birds\\gull\\").replace("tern/", "./tern/"),
        CLEAN.replace("gull/", "/home/lee/gull/"),
        CLEAN.replace("gull/", "birds/gull/").replace("tern/", "birds/tern/"),
        CLEAN.replace('1.jpg,"Gull, herring"', '1.jpg , "gull,  Herring"'),
        'id,species,image,\n1,"Gull, herring",gull/a.jpg,\n2,Tern,tern/a.jpg\n3,"Gull, herring",gull/Möwe 1.jpg,x',
    ],
)
def test_a_table_as_people_save_it_lists_the_same_photos(read, content, tmp_path):
    listed = read(content)
    assert [(photo.source, photo.label) for photo in listed] == PHOTOS
    assert [photo.path for photo in listed] == [tmp_path / "birds" / source for source, _ in PHOTOS]


def test_the_photos_may_be_in_a_folder_beside_the_table(read):
    assert [(photo.source, photo.label) for photo in read(CLEAN, name="labels.tsv")] == PHOTOS


def test_names_that_are_unique_need_no_folders(read):
    assert [photo.path.parent.name for photo in read("filename,label\nmöwe 1.jpg,gull")] == ["gull"]


def test_a_missing_photo_is_not_taken_for_a_namesake_and_gives_no_folder_away(read, tmp_path):
    (tmp_path / "birds/b.jpg").touch()
    listed = read("D:\\p\\gull\\a.jpg,gull\nD:\\p\\tern\\b.jpg,tern")
    assert [photo.source for photo in listed if photo.path.exists()] == ["a.jpg"]
    listed = read(f"{tmp_path}/birds/gull/a.jpg,gull\ngone.jpg,tern", name="sheets/labels.csv")
    assert [photo.source for photo in listed if photo.path.exists()] == ["a.jpg"]


def test_groups_and_splits(read):
    table = "path,label,Group,split\ngull/a.jpg,g,Ring 7,train\ntern/a.jpg,t,NA,Train\ngull/Möwe 1.jpg,g,ring 7,val"
    assert [(photo.source, photo.group) for photo in read(table)] == [("gull/a.jpg", "ring 7"), ("tern/a.jpg", "")]
    assert [photo.path.name for photo in read(table, "test")] == ["Möwe 1.jpg"]


def test_labels_stay_as_they_were_typed(read):
    assert [photo.label for photo in read("path,label\ngull/a.jpg,007\ntern/a.jpg,NA")] == ["007", "NA"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Cannot tell the columns"),
        ("path,label\n", "No labelled photos"),
        *(
            (CLEAN.replace("ö", "o").replace("Tern", label).encode(encoding), 'save it as "CSV UTF-8"')
            for label, encoding in (("кот", "cp1251"), ("鸟", "gbk"), ("ハンマー", "cp932"), ("jabłko", "cp1250"))
        ),
        (CLEAN.encode() + b"tern/b.jpg,caf\xe9", 'save it as "CSV UTF-8"'),
        ("gull/a.jpg,gull,2024", "could be 'column 2' or 'column 3'.*labels.csv#column 2"),
        ("file_name,text\ngull/a.jpg,A gull in flight", "Cannot tell the columns"),
        *((CLEAN.replace("Tern", cell), f"Row 4 .* no label .* only {cell}") for cell in ("#N/A", "#REF!", "nan")),
        ("path,gull,tern\ngull/a.jpg,1,1\ntern/a.jpg,0,1\ngull/Möwe 1.jpg,1,0", "Row 2 .* labels 'gull', 'tern'"),
        ("path,gull,tern\ngull/a.jpg,0,0\ntern/a.jpg,0,1\ngull/Möwe 1.jpg,1,0", "Row 2 .* has no label"),
        ('image,choice\ngull/a.jpg,"{""choices"": [""gull"", ""tern""]}"', "Row 2 .* a photo takes one"),
        ("file,bird,day,night\ngull/a.jpg,gull,1,0\ntern/a.jpg,tern,0,1", "could be 'bird' or 'day' or 'night'"),
        ("gull/a.jpg gull train\ntern/a.jpg tern test", "could be 'column 2' or 'column 3'"),
        (CLEAN.encode("mac_roman"), 'save it as "CSV UTF-8"'),
        ("path,label\ngull/a.jpg,2.5\ntern/a.jpg,2.50", r"labels '2\.5' and '2\.50'"),
        ("id,label\ngull/a,gull\ntern/a,", "Row 3 .* has no label for tern/a"),
        ("path,label\ngull/a.jpg,007\ntern/a.jpg,7", "labels '007' and '7'"),
        ("path,group\ngull/a.jpg,7", 'head one "path" and another "label"'),
        ("path,class,species\ngull/a.jpg,Aves,gull", "label could be 'class' or 'species'"),
        (CLEAN + "gull/a.jpg,Tern", "Rows 2 and 5 .* give gull/a.jpg different labels"),
        (CLEAN.replace("Tern", ""), "Row 4 .* has no label for tern/a.jpg"),
        (CLEAN.replace('"', ""), "Row 2 .* has 'herring' beyond the last column"),
        ('path,label\ngull/a.jpg,"gull\ntern/a.jpg,tern\n', "Row 2 .* quote that is never closed"),
        ("path,label\ngull/a.jpg,Aa\ntern/a.jpg,AA", "labels 'Aa' and 'AA'"),
        ("path,label\na.jpg,gull", "a.jpg could be gull/a.jpg or tern/a.jpg"),
        ("path,label\ncrow/a.jpg,crow", "None of the files"),
        ("path,label,split\ngull/a.jpg,gull,1", "Row 2 .* has the split '1'"),
    ],
)
def test_what_is_ambiguous_is_named(read, content, message):
    with pytest.raises(CorrDemoError, match=message):
        read(content)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.active.append(["Labelled in May"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def pairs(photos):
    return [(photo.source, photo.label) for photo in photos]


def test_a_workbook_reads_as_its_sheet_of_photos(read):
    def read_book(split="train", **sheets):
        return pairs(read(workbook(**sheets), split, "birds/labels.xlsx"))

    assert read_book(Birds=[["Birds"], [], [None, "Photo", "Class"], *([None, *each] for each in PHOTOS)]) == PHOTOS
    assert read_book(Birds=[["gull/a.jpg", 1], ["tern/a.jpg", 2.0]]) == [("gull/a.jpg", "1"), ("tern/a.jpg", "2")]
    assert read_book("test", train=PHOTOS[:1], test=PHOTOS[1:]) == PHOTOS[1:]
    with pytest.raises(CorrDemoError, match="the sheets May and June"):
        read_book(May=PHOTOS[:1], June=PHOTOS[1:])
    with pytest.raises(CorrDemoError, match=r"Row 2 .* has no label"):
        read_book(Birds=[PHOTOS[0], ["tern/a.jpg", "#N/A"]])
    with pytest.raises(CorrDemoError, match=r"Cannot read .* as a workbook"):
        read(CLEAN, name="labels.xlsx")


def test_hugging_faces_metadata(read):
    lines = [json.dumps({"file_name": path, "label": [label], "width": 5}) for path, label in PHOTOS]
    assert pairs(read("\n".join(lines), name="birds/metadata.jsonl")) == PHOTOS
    with pytest.raises(CorrDemoError, match=r"Line 2 of .* is no JSON object"):
        read(f"{lines[0]}\n{lines[1][:9]}", name="birds/metadata.jsonl")


def test_label_studios_uploads_are_found_by_the_names_that_they_had(read):
    listed = read("annotator,choice,id,image\n1,gull,4,/data/upload/1/0f3a9c1e-Möwe 1.jpg")
    assert [(photo.path.name, photo.label) for photo in listed] == [("Möwe 1.jpg", "gull")]


def test_the_column_of_labels_can_be_chosen(read, tmp_path):
    with pytest.raises(CorrDemoError, match=r"could be 'genus' or 'Latin name'.*labels\.csv#genus"):
        read("path,genus,Latin name\ngull/a.jpg,Larus,L. canus")
    assert list_photos(f"{tmp_path}/birds/labels.csv#latin name", "train")[0].label == "L. canus"
    with pytest.raises(CorrDemoError, match="no column of labels called 'family'"):
        list_photos(f"{tmp_path}/birds/labels.csv#family", "train")


@pytest.mark.parametrize("folder", ["/nas/fish", "Z:\\2026\\fish", "/nas", "/nas/DCIM/100CANON", "unplugged"])
def test_photos_on_an_absent_drive_are_not_replaced_by_namesakes_beside_the_table(read, folder, tmp_path):
    for name in ("IMG_1.jpg", "IMG_2.jpg"):
        for beside in ("", "100CANON", "backup/unplugged"):
            (tmp_path / "birds" / beside).mkdir(parents=True, exist_ok=True)
            (tmp_path / "birds" / beside / name).touch()
    (tmp_path / "birds/unplugged").symlink_to("/media/gone")
    with pytest.raises(CorrDemoError, match=r"None of the files .* Connect their drive"):
        read(f"{folder}/IMG_1.jpg,fish\n{folder}/IMG_2.jpg,eel")


def test_where_some_full_paths_are_there_the_others_have_not_moved(read, tmp_path):
    listed = read(f"{tmp_path}/birds/gull/a.jpg,gull\n/nas/tern/a.jpg,tern")
    assert [photo.label for photo in listed if photo.path.exists()] == ["gull"]


def test_a_table_builds_what_its_folders_do_and_names_a_missing_photo(source_copy, small_gallery, gallery_copy, run):
    rows = [f"{photo};{photo.parent.name}" for photo in [*source_copy.glob("*/*"), source_copy / "fish/gone.jpg"]]
    (source_copy / "labels.csv").write_text("\n".join(rows))
    _, out, err = run("build", source_copy / "labels.csv", "--out", gallery_copy)
    assert "skipped 1 unreadable" in out
    assert "gone.jpg: No such file" in err
    assert (gallery_copy / "manifest.json").read_text() == (small_gallery / "manifest.json").read_text()
    assert build_gallery(source_copy, gallery_copy).embedded == 0
