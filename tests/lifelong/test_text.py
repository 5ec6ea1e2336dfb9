"""Texts, through a tiny encoder with random weights, which tells texts apart by their words."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from tokenizers import Tokenizer

from clnb import InputError, lifelong
from clnb.cli import main
from clnb.lifelong.sources import find_splits, noun_of

WORDS = {
    "billing": "invoice refund charge card pay price",
    "login": "password account locked reset email code",
    "shipping": "parcel late courier track address box",
}


def tickets(label, count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS[label].split(), 6)) for _ in range(count)]


def write(file, rows):
    with file.open("w", newline="", encoding="utf-8") as opened:
        csv.writer(opened).writerows(rows)
    return file


@pytest.fixture(scope="module")
def _texts(tmp_path_factory):
    from transformers import BertConfig, BertModel, BertTokenizerFast

    root = tmp_path_factory.mktemp("texts")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(WORDS.values()).split()]
    (root / "tiny").mkdir()
    (root / "tiny/vocab.txt").write_text("\n".join(words))
    BertTokenizerFast.from_pretrained(root / "tiny").save_pretrained(root / "tiny")
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 32}
    config = BertConfig(vocab_size=len(words), hidden_size=32, intermediate_size=32, **sizes)
    BertModel(config).save_pretrained(root / "tiny")
    for week, labels in {"one": ["billing", "login"], "two": ["shipping"]}.items():
        rows = [(text, label) for label in labels for text in tickets(label, 20)]
        table = write(root / f"{week}.csv", [("text", "label"), *rows])
        lifelong.learn(root / "model", table, backbone=str(root / "tiny"))
    shutil.rmtree(root / "tiny")
    return root


@pytest.fixture
def texts(_texts, tmp_path):
    return shutil.copytree(_texts / "model", tmp_path / "model")


def test_a_table_of_texts_gets_an_answer_for_each_row(texts, tmp_path, capsys):
    asked = [tickets("login", 1, 1)[0], "", "=parcel,\nlate courier", "refund " * 999]
    table = write(tmp_path / "new.csv", [("id", "text"), *enumerate(asked)])
    assert main(["predict", str(texts), str(table), "invoice price"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["label"] for row in rows] == ["login", "", "shipping", "billing", "billing"]
    assert rows[2]["text"] == "'" + asked[2]
    [answer] = lifelong.predict(texts, str(table))  # in Python, a string is never a file
    assert answer.path == str(table)


def test_the_folder_holds_no_text_and_single_ones_are_reached(texts, _texts):
    stored = b"".join(file.read_bytes() for file in texts.rglob("*.*"))
    assert not any(text.encode() in stored for label in WORDS for text in tickets(label, 20))
    assert str(_texts).encode() not in stored
    lifelong.move(texts, tickets("login", 1), "shipping")
    assert "one.csv, line 22" in [member.name for member in lifelong.members(texts, "shipping")]
    assert lifelong.learn(texts, _texts / "one.csv").corrected == {("login", "shipping"): 1}


def test_the_report_shows_texts_as_text(texts, tmp_path):
    rows = [("<script>password reset code", "billing"), ("parcel late", "shipping")]
    table = write(tmp_path / "t.csv", [("text", "label"), *rows])
    found = lifelong.evaluate(texts, table, report=tmp_path / "page.html")
    assert found.accuracy() == 50 and "2 texts" in str(found)
    assert "&lt;script&gt;password" in (tmp_path / "page.html").read_text()


def test_the_exported_file_gives_the_same_answers(texts, tmp_path):
    session = onnxruntime.InferenceSession(lifelong.export(texts, tmp_path / "a.onnx"))
    notes = session.get_modelmeta().custom_metadata_map
    assert [label for _, label in json.loads(notes["classes"])] == list(WORDS)
    for answer in lifelong.predict(texts, ["card parcel", "reset my locked account", "?"]):
        tokens = Tokenizer.from_str(notes["tokenizer"]).encode(notes["prompt"] + answer.path).ids
        said = session.run(["label", "confidence", "unknown"], {"tokens": [tokens]})
        expected = [answer.label, pytest.approx(answer.confidence, abs=1e-4), answer.novelty > 1]
        assert [each[0] for each in said] == expected


def test_an_answer_starts_neither_pytorch_nor_scipy(texts):
    code = f"from clnb.cli import main; main(['predict', {str(texts)!r}, 'late parcel']); "
    code += "import sys; print({'torch', 'scipy', 'sklearn'} & sys.modules.keys())"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert ",shipping," in out and out.endswith("set()\n")


def test_photos_and_texts_do_not_mix(texts, _texts, grown, digits):
    for arguments, options, cause in [
        ((texts, digits / "low"), {}, "is a model of texts"),
        ((grown, _texts / "one.csv"), {}, "is a model of photos"),
        ((texts, _texts / "one.csv", "t"), {}, "--task is for photos"),
        ((texts, _texts / "one.csv"), {"backbone": "multilingual"}, "has the backbone 'tiny'"),
        ((texts.with_name("new"), _texts / "one.csv"), {"backbone": str(digits)}, "Cannot load"),
    ]:
        with pytest.raises(InputError, match=cause):
            lifelong.learn(*arguments, **options)


@pytest.mark.parametrize(
    "contents",
    [
        'text,label\n"Hi, see a.jpg\nThanks",bug\nWhy?,ask\n',
        '\ufeffLabel;Text\r\nbug;"Hi, see a.jpg\r\nThanks"\r\n;\r\nask;Why?\r\n#N/A;x\r\n',
        'Export\n\nid\ttext\tcategory\tagent\n1\t"Hi, see a.jpg\nThanks"\tbug\tA\n2\tWhy?\task\tB',
        ',text,label,file\n0,"Hi, see a.jpg\nThanks",bug,a.png\n1,Why?,ask,\n',
    ],
)
def test_a_csv_of_texts_as_people_save_it(tmp_path, contents):
    (table := tmp_path / "t.csv").write_bytes(contents.encode())
    found = find_splits(table, noun_of(table))["train"].pairs()
    assert [(str(t), label) for t, label in found] == [
        ("Why?", "ask"),
        ("Hi, see a.jpg\nThanks", "bug"),
    ]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('text,label\na,x\n"b,y\nc,z\n', "line 3: .*Close each quote"),
        ("text,label\na,x\nwell, b,y\n", "line 3: a stray"),
        ("text\na\nb\n", "no label column"),
    ],
)
def test_a_csv_of_texts_that_cannot_be_used_says_why(tmp_path, contents, cause):
    (table := tmp_path / "t.csv").write_text(contents)
    with pytest.raises(InputError, match=cause):
        find_splits(table, noun_of(table))


def test_a_caption_beside_a_photo_makes_no_table_of_texts(tmp_path):
    (tmp_path / "a.jpg").touch()
    assert (
        noun_of(write(tmp_path / "t.csv", [["path", "text", "label"], ["a.jpg", "b", "c"]]))
        == "photo"
    )
