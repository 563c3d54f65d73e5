import pytest

from corr_demo.datasets.credits import credit_rows, credits_by_photo
from corr_demo.datasets.sources import Source

SOURCES = ["gull/a.jpg", "gull/Möwe 1.jpg", "tern/a.jpg"]
CLEAN = 'file,author,licence\ngull/a.jpg,"Lee, A.; Ito, B.",CC0\ngull/Möwe 1.jpg,Bö,CC-BY\n'


def credits_in(content, tmp_path):
    for source in SOURCES:
        (tmp_path / source).parent.mkdir(exist_ok=True)
        (tmp_path / source).touch()
    (tmp_path / "credits.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return credits_by_photo(credit_rows(Source(tmp_path, "train").credits()), SOURCES)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("cp1252"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("/", "\\").replace(".jpg", ".JPG"),
        CLEAN.replace("gull/", "./train/gull/"),
        CLEAN.replace("gull/Mö", "Mo\u0308"),
        "Credits, 2026\n\n" + CLEAN.replace("jpg,", "jpg , ") + ",,\n",
        'author;file;licence\n"Lee, A.; Ito, B.";gull/a.jpg;CC0\nBö;gull/Möwe 1.jpg;CC-BY\n',
        "gull/a.jpg\tLee, A.; Ito, B.\tCC0\ngull/Möwe 1.jpg\tBö\tCC-BY\n",
    ],
)
def test_a_table_as_people_save_it_credits_the_same_photos(content, tmp_path):
    assert credits_in(content, tmp_path) == {SOURCES[0]: ["Lee, A.; Ito, B.", "CC0"], SOURCES[1]: ["Bö", "CC-BY"]}


@pytest.mark.parametrize("name", ["a.jpg", "crow/a.jpg", "https://example.org/Möwe 1.jpg"])
def test_no_photo_gets_a_credit_that_may_be_anothers(name, tmp_path):
    assert credits_in(f"file,author\n{name},Lee\n", tmp_path) == {}
