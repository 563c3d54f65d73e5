import io
import shutil
import tarfile
import zipfile

import pytest
from photos import FISH, files

from corr_demo import CorrDemoError, Explainer, build_gallery, evaluate
from corr_demo.datasets import archives
from corr_demo.datasets.sources import list_photos
from corr_demo.images.photos import open_photo

pytestmark = pytest.mark.usefixtures("tiny")


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, FISH.read_bytes())
    return path


def tarred(path, **members):
    """Each is a file's content, or a link's type and target."""
    with tarfile.open(path, "w:gz") as archive:
        for name, member in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(member, bytes):
                info.size = len(member)
            else:
                info.type, info.linkname = member
            archive.addfile(info, io.BytesIO(member) if info.size else None)
    return path


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_builds_the_gallery_that_its_folder_does(kind, small_source, small_gallery, gallery_copy, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", kind, small_source.parent, small_source.name)
    assert build_gallery(archive, gallery_copy).embedded == 0
    assert files(gallery_copy) == files(small_gallery)


def test_an_archive_has_splits_credits_and_unreadable_photos(source_copy, gallery_copy, tmp_path, capsys):
    shutil.copytree(source_copy, tmp_path / "set/train")
    shutil.copy(FISH, tmp_path / "set/train/fish")
    (tmp_path / "set/train/fish/empty.jpg").touch()
    shutil.copytree(source_copy / "fish", tmp_path / "set/val/fish")
    (tmp_path / "set/CREDITS.csv").write_text("fish_01.jpg,Lee")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    built = build_gallery(archive, gallery_copy)
    assert (built.photos, built.embedded, built.skipped) == (7, 1, 1)
    assert "set.zip/train/fish/empty.jpg: the file is empty" in capsys.readouterr().err
    explainer = Explainer.load(built)
    assert explainer.gallery.credits == "fish_01.jpg,Lee"
    assert evaluate(archive, explainer, method="knn")["methods"]["knn"]["n"] == 3


@pytest.mark.parametrize(
    "names",
    [
        ["Möwe/1.jpg", "tern/2.jpg"],
        ["./Möwe/1.jpg", "/tern/2.jpg"],
        ["photos\\Möwe\\1.jpg", "photos\\tern\\2.jpg", "photos\\tern\\Thumbs.db"],
        ["p/p/Möwe/1.jpg", "p/p/tern/2.jpg", "p/.DS_Store", "__MACOSX/p/p/tern/._2.jpg", "readme.txt"],
    ],
)
def test_zips_as_each_system_makes_them(names, tmp_path):
    listed = list_photos(zipped(tmp_path / "photos.zip", *names), "train")
    assert [photo.source for photo in listed] == ["Möwe/1.jpg", "tern/2.jpg"]


def test_utf8_names_that_a_zip_does_not_declare(tmp_path):
    archive = zipped(tmp_path / "photos.zip", "Mo??we/1.jpg", "tern/2.jpg")
    archive.write_bytes(archive.read_bytes().replace(b"Mo??we", "Mo\u0308we".encode()))
    assert [photo.label for photo in list_photos(archive, "train")] == ["Möwe", "tern"]


def test_a_member_that_points_outside_is_refused(tmp_path):
    name = "fish/../../outside.jpg"
    for archive in (zipped(tmp_path / "a.zip", name), tarred(tmp_path / "a.tgz", **{name: b"x"})):
        with pytest.raises(CorrDemoError, match="not a plain path inside it"):
            build_gallery(archive, tmp_path / "gallery")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tgz", "a.zip"]


def test_links_reach_nothing_outside_the_archive(tmp_path):
    members = {
        "a/1.jpg": FISH.read_bytes(),
        "a/2.jpg": (tarfile.LNKTYPE, "a/1.jpg"),
        "b/hard.jpg": (tarfile.LNKTYPE, str(FISH)),
        "b/soft.jpg": (tarfile.SYMTYPE, str(FISH)),
    }
    first, second, *links = list_photos(tarred(tmp_path / "a.tgz", **members), "train")
    assert first.path.read_bytes() == second.path.read_bytes() == FISH.read_bytes()
    assert len(links) == 2
    for link in links:
        with pytest.raises(CorrDemoError, match="it is a link"):
            open_photo(link.path)


def test_cubs_tables_reach_nothing_outside_the_archive(tmp_path):
    tables = {"images.txt": f"1 {FISH}\n2 {'../' * 20}{FISH}".encode(), "train_test_split.txt": b"1 1\n2 1"}
    for photo in list_photos(tarred(tmp_path / "a.tgz", **tables), "train"):
        with pytest.raises(CorrDemoError, match="no such file"):
            open_photo(photo.path)


def test_a_member_that_unpacks_to_too_much_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_LARGEST_MEMBER", 1000)
    for archive in (zipped(tmp_path / "a.zip", "a/1.jpg"), tarred(tmp_path / "a.tgz", **{"a/1.jpg": bytes(2000)})):
        with pytest.raises(CorrDemoError, match="it unpacks to"):
            open_photo(list_photos(archive, "train")[0].path)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_half_an_archive_leaves_the_gallery_alone(kind, small_source, gallery_copy, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "photos", kind, small_source)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 3 // 4])
    with pytest.raises(CorrDemoError, match="archive"):
        build_gallery(archive, gallery_copy)
    assert len(Explainer.load(gallery_copy).gallery) == 6


@pytest.mark.parametrize("rest", [b"", b"x" * 9000, bytes(100_000)], ids=["cut", "garbled", "never filled"])
def test_a_tar_that_breaks_between_two_files_is_not_taken_for_whole(rest, small_source, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "photos", "tar", small_source)
    with tarfile.open(archive) as opened:
        last = opened.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:last] + rest)
    with pytest.raises(CorrDemoError, match="cut short or damaged"):
        list_photos(archive, "train")


def from_windows(path, encoding, *names):
    """Its names are in a country's own encoding, and the zip does not say which."""
    stand_ins = {name: f"{chr(65 + at)}" * len(name.encode(encoding)) for at, name in enumerate(names)}
    content = zipped(path, *stand_ins.values()).read_bytes()
    for name, stand_in in stand_ins.items():
        content = content.replace(stand_in.encode(), name.encode(encoding))
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["猫", "甲"]), ("cp932", ["ハンマー", "表"]), ("cp866", ["птица", "рыба"]), ("cp850", ["Möwe", "tern"])],
)
def test_a_zip_from_windows_never_gives_garbled_classes(encoding, classes, tmp_path):
    archive = from_windows(tmp_path / "photos.zip", encoding, *(f"{label}/photo.jpg" for label in classes))
    with pytest.raises(CorrDemoError, match=f"encoding .* in {encoding} .*#encoding="):
        list_photos(archive, "train")
    assert [photo.label for photo in list_photos(f"{archive}#encoding={encoding}", "train")] == classes
    with pytest.raises(CorrDemoError, match="no encoding called 'chinese-ish'"):
        list_photos(f"{archive}#encoding=chinese-ish", "train")


def test_an_unknown_encoding_outside_the_classes_does_no_harm(tmp_path):
    archive = from_windows(tmp_path / "photos.zip", "gbk", "照片/fish/一.jpg", "照片/bird/二.jpg")
    assert [photo.label for photo in list_photos(archive, "train")] == ["bird", "fish"]


def test_a_tar_may_not_unpack_to_far_more_than_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_FREE_BYTES", 100_000)
    photos = {f"{label}/1.jpg": FISH.read_bytes() for label in "abcdefgh"}
    assert len(list_photos(tarred(tmp_path / "photos.tgz", **photos), "train")) == 8
    with pytest.raises(CorrDemoError, match="unpacks to over 50 times its size"):
        list_photos(tarred(tmp_path / "zeros.tgz", **dict.fromkeys(photos, bytes(90_000))), "train")
