import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clnb import InputError
from clnb.lifelong import sources
from clnb.lifelong.sources import find_labelled, find_photos
from clnb.lifelong.table import photo_rows


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def listed(source):
    return {label: [p.name for p in ps] for label, ps in find_labelled(source).classes.items()}


def test_a_folder_as_people_keep_it(tmp_path):
    clutter = [".DS_Store", "猫/._a.JPG", "猫/Thumbs.db", "__MACOSX/猫/a.jpg", ".trash/a.jpg"]
    make(tmp_path, *clutter, "猫/a.JPG", "猫/2024/may/b c.heic", "cafe\u0301 [1]/x.png")
    make(tmp_path, "loose.jpg", "猫/notes.txt")
    (tmp_path / "猫/loop").symlink_to(tmp_path / "猫")
    assert listed(tmp_path) == {"café [1]": ["x.png"], "猫": ["b c.heic", "a.JPG"]}
    skipped = [file.path for file in find_labelled(tmp_path).skipped]
    assert skipped == [str(tmp_path / "loose.jpg"), str(tmp_path / "猫/notes.txt")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/1.jpg", "b/1.jpg", "c/.DS_Store"], "no photos in 'c'"),
        (["a/1.jpg"], "only one class, 'a'"),
        (["1.jpg", "2.jpg"], "no classes"),
        (["val/a/1.jpg", "val/b/1.jpg", "Test/a/1.jpg"], "none to train"),
        (["train/a/1.jpg", "val/a/1.jpg", "hat/1.jpg"], "hat holds photos, and is in no split"),
        (["zip/a/1.jpg", "zip/b/1.jpg"], "folders inside it"),
    ],
)
def test_a_folder_that_is_no_task_says_why(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        find_labelled(make(tmp_path, *names))


def test_train_may_be_a_class(tmp_path):
    assert list(listed(make(tmp_path, "train/steam/1.jpg", "bus/1.jpg"))) == ["bus", "train"]


def test_the_limit_on_files(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 3)
    make(tmp_path, "a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg")
    for search in (find_labelled, lambda folder: find_photos([folder])):
        with pytest.raises(InputError, match="limit of 3 files"):
            search(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\np/1.jpg,cat\np/2.jpg,007\n",
        "p/1.jpg,cat\np/2.jpg,007",
        "\ufeffLabel;File name\r\ncat;p\\1.jpg\r\n;\r\n007;p\\2.jpg\r\n",
        "My photos\n\nimg\tspecies\np/1.jpg\tcat\np/2.jpg\t007\n",
        'id, path, class, note\n1, p/1.jpg, cat, "a, b"\n2, p/2.jpg, 007,\n3, p/1.jpg, cat,\n',
    ],
)
def test_a_csv_as_people_write_it(tmp_path, text):
    make(tmp_path, "p/1.jpg", "p/2.jpg")
    (tmp_path / "t.csv").write_bytes(text.encode())
    expected = {"007": [tmp_path / "p/2.jpg"], "cat": [tmp_path / "p/1.jpg"]}
    assert find_labelled(tmp_path / "t.csv").classes == expected


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"1.jpg,a\n1.jpg,b\n", "line 2: 1.jpg is labelled both"),
        (b"x,y,z\n1.jpg,a,b\n", "which column"),
        (b"path,label\n1.jpg,a\n2.jpg,b,c\n", "line 3: a stray"),
        (b"path,label\n1.jpg,a,c\n2.jpg,b\n", "line 2: a stray"),
        (b"path,label\n8.jpg,a\n9.jpg,b\n", "None of the photos"),
        (b"1.jpg,caf\xe9\n", "not UTF-8"),
        (b'1.jpg,a\n2.jpg,"b\n3.jpg,c\n', "runs over several lines"),
        (b"", "no line with a photo"),
    ],
)
def test_a_csv_that_cannot_be_used_says_why(tmp_path, contents, cause):
    (make(tmp_path, "1.jpg", "2.jpg") / "t.csv").write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        find_labelled(tmp_path / "t.csv")


def test_a_no_break_space_makes_no_new_class(tmp_path):
    (tmp_path / "t.csv").write_bytes("1.jpg,red rose\n2.jpg,red\xa0rose\n".encode())
    assert {label for _, _, label, _ in photo_rows(tmp_path / "t.csv")} == {"red rose"}


@given(
    labels=st.lists(st.text("ab猫,;|\"'=+ ", min_size=1).map(str.strip).filter(bool), min_size=1),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, labels, delimiter):
    table = tmp_path_factory.getbasetemp() / "written.csv"
    rows = [(f"{number}.jpg", label) for number, label in enumerate(labels)]
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("path", "label"), *rows])
    assert [row[1:3] for row in photo_rows(table)] == rows


def table_of(folder, header, *rows):
    make(folder, *(f"img/{number}.jpg" for number in range(9)))
    (folder / "t.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return folder / "t.csv"


def sizes(found):
    return {label: len(files) for label, files in found.classes.items()}


def test_what_a_spreadsheet_leaves_in_a_label_column_makes_no_class(tmp_path):
    cells = ["pants", "Pants", "pants\u200b", "#N/A", "nan", "-", "7", "7.0", "'7"]
    rows = [f"img/{number}.jpg,{cell}" for number, cell in enumerate(cells)]
    with pytest.warns(UserWarning, match="'Pants' as 'pants'"):
        found = find_labelled(table_of(tmp_path, "path,label", *rows, "path,label"))
    assert sizes(found) == {"7": 3, "pants": 3} and len(found.skipped) == 3
    letters = [f"img/{number}.jpg,{cell}" for number, cell in enumerate("aA-?")]
    assert len(find_labelled(table_of(tmp_path, "path,label", *letters)).classes) == 4


def test_splits_are_kept_apart_in_a_column_and_in_folders(tmp_path):
    rows = [f"img/{n}.jpg,{'ab'[n % 2]},{s}" for n, s in enumerate(["train", "", "Test", "valid"])]
    make(tmp_path / "f", "train/a/1.jpg", "train/b/1.jpg", "test/a/1.jpg", "validation/b/1.jpg")
    for source in (table_of(tmp_path, "path,label,split", *rows), tmp_path / "f"):
        found = find_labelled(source)
        aside = {name: sizes(own) for name, own in found.set_aside.items()}
        assert sizes(found) == {"a": 1, "b": 1} and aside == {"test": {"a": 1}, "val": {"b": 1}}


def test_ids_need_no_extension_and_are_no_labels(tmp_path):
    assert sizes(find_labelled(table_of(tmp_path, "id,label", "img/1,a", "img/2,b"))) == {
        "a": 1,
        "b": 1,
    }
    for header in ("id,image", ",image"):
        with pytest.raises(InputError, match="no label column"):
            find_labelled(table_of(tmp_path, header, "0,img/1.jpg", "1,img/2.jpg"))
