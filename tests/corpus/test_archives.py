"""An archive is read as the folder that it unpacks to."""

import gzip
import io
import os
import shutil
import tarfile
import threading
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sectioning import texts_in_sections

import tokenloom as tl
from tokenloom.pipeline.readers import plain_text

LINES = b'{"text": "Kites"}\n{"text": "Owls"}\n'


def parquet():
    pq.write_table(pa.table({"text": ["Larks"]}), file := io.BytesIO())
    return file.getvalue()


def tar(files, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            (header := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


PACKERS = {
    "a.tar": tar,
    "a.tgz": lambda files: tar(files, "w:gz"),
    "a.zip": zipped,
    "bzip2.zip": lambda files: zipped(files, zipfile.ZIP_BZIP2),
    "nameless": lambda files: zipped(files, zipfile.ZIP_STORED),
}
REPOSITORY = {
    ".git/HEAD": b"ref",
    ".git/config": b"[core]",
    "README.md": b"Birds",
    "a/._b.txt": b"fork",
    "a/b.jsonl.gz": gzip.compress(LINES),
    "a/c.csv": b"id,text\n1,Wrens\n",
    "a/d.parquet": parquet(),
    "a/e.docx": zipped({"word/document.xml": "<w/>"}),
    "logo.png": b"\x89PNG\0",
    "package.json": b'{"name": "birds"}',
    "猫" * 50 + ".txt": "猫".encode("utf-16"),
}
DATASET = {"README.md": b"Birds", "state.json": b"{}", "train.jsonl": LINES}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unpacked(files):
    for name, content in files.items():
        Path("folder", name).parent.mkdir(parents=True, exist_ok=True)
        Path("folder", name).write_bytes(content)
    return "folder"


def outcome(source, **options):
    corpus, root = tl.Corpus(source, **options), f"{source}/"
    documents = [(d.text, d.fields, d.file.removeprefix(root), d.line) for d in corpus.documents()]
    return documents, sorted((s.source.removeprefix(root), s.reason) for s in corpus.skipped)


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize("files", [REPOSITORY, DATASET], ids=["repository", "dataset"])
def test_members_are_read_as_files_are(name, files):
    Path(name).write_bytes(PACKERS[name](files))
    for options in ({}, {"format": "csv"}, {"text_field": "text"}):
        assert outcome(name, **options) == outcome(unpacked(files), **options)
    assert texts_in_sections(tl.Corpus(name), 100) == list(tl.Corpus("folder"))


@pytest.mark.parametrize("name", ["a.tgz", "a.zip"])
def test_an_archive_may_be_piped_in(name):
    def piped(**options):
        data = PACKERS[name]({"a.log": b"x", "b.jsonl": LINES, ".gitignore": b"*.log"})
        (writer := threading.Thread(target=Path("pipe").write_bytes, args=[data])).start()
        try:
            return list(tl.Corpus("pipe", **options))
        finally:
            writer.join()

    os.mkfifo("pipe")
    assert piped(text_field="text", split="line") == ["x", "Kites", "Owls"]
    assert piped(gitignore=True) == ["Kites", "Owls"]
    with pytest.raises(tl.TokenloomError, match="applies only to CSV"):
        piped(quoting="none")


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_what_a_folder_is_refused_for_an_archive_is_too(corpus, name):
    table = PACKERS[name]({"a.csv": b"id,review\n1,Good\n"})
    with pytest.raises(tl.TokenloomError, match="would be one document of raw CSV"):
        list(corpus(name, table))
    with pytest.raises(tl.TokenloomError, match="applies only to plain text"):
        list(corpus(name, table, text_field="review", split="line"))
    assert list(corpus(name, table, text_field="review")) == ["Good"]
    with pytest.raises(tl.TokenloomError, match=f"{name}/a.jsonl, line 3: not valid JSON"):
        list(corpus(name, PACKERS[name]({"a.jsonl": LINES + b"{"})))


def test_a_long_member_with_a_bad_byte_can_be_skipped(corpus, monkeypatch):
    monkeypatch.setattr(plain_text, "WHOLE_FILE_BYTES", 4)
    data = tar({"a": b"Kites \xe9", "b": b"Owls hunt"})
    assert list(corpus("a.tar", data, skip_bad=True)) == ["Owls hunt"]


def test_links_and_resource_forks_are_listed_and_names_stay_inside():
    os.symlink("/etc/passwd", Path(unpacked({"a": b"Kites", "__MACOSX/b": b"fork"}), "c"))
    os.link("folder/a", "folder/d")
    documents, skips = outcome(shutil.make_archive("a", "tar", "folder"))
    assert documents == [("Kites", {}, "a", None)]
    assert [name for name, _ in skips] == ["__MACOSX", "c", "d"]
    Path("a.zip").write_bytes(zipped({"../../a": "1", "/b": "2", "c\\d": "3", "c\\.e": "4"}))
    assert [document[2] for document in outcome("a.zip")[0]] == ["a", "b", "c/d"]


def test_an_archive_in_a_folder_is_read_only_where_there_is_nothing_else():
    folder = unpacked({"a.tar": tar({"a": b"1"}), "b.zip": zipped({"b": "2"}), "MD5SUMS": b"0"})
    assert list(tl.Corpus(folder)) == ["1", "2"]
    corpus = tl.Corpus(unpacked({"main.py": b"3"}))
    assert list(corpus) == ["0", "3"] and "among other files" in corpus.skipped.summary()


def test_archives_in_archives_are_read_to_a_depth(corpus):
    data = tar({"b.zip": zipped({"c.xz": tar({"d.txt": b"Kites"}, "w:gz")})})
    (document,) = corpus("a.tar", data).documents()
    assert document.text == "Kites" and document.file.endswith("a.tar/b.zip/c.xz/d.txt")
    with pytest.raises(tl.TokenloomError, match="inside 3 others"):
        list(corpus("a.tar", tar({"a.tar": data})))


def test_damage_is_never_taken_for_the_end(corpus):
    files = {"a": b"Kites" * 40, "b.png": b"\0" * 600, "c": b"Owls"}
    whole, small = tar(files), zipped({"a": "Kites"}, zipfile.ZIP_STORED)
    damaged = {
        "a.tar": [
            *(whole[:end] for end in (0, 100, 512, 600, 1024, 1100, 2000, 2560, 3584)),
            whole[:1030] + b"x" + whole[1031:],
            whole[:2560] + bytes(512) + whole[3072:],
            tar({"a" * 5000: b""}),
            b"<html>Not found</html>",
        ],
        "a.tgz": [tar(files, "w:gz")[:-3]],
        "a.zip": [
            small[:-10],
            small.replace(b"Kites", b"Mites"),
            small + small,
            zipped({"b.zip": small}, zipfile.ZIP_STORED)[:-30],
        ],
    }
    for name, contents in damaged.items():
        for content in contents:
            with pytest.raises(tl.TokenloomError, match="cut short or damaged"):
                list(corpus(name, content, skip_bad=True))
    assert list(corpus("a.tar", whole * 2)) == ["Kites" * 40, "Owls"] * 2


def test_members_that_share_their_bytes_are_refused(corpus):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", "Kites" * 1000)
        archive.filelist *= 10
    with pytest.raises(tl.TokenloomError, match="damaged"):
        list(corpus("a.zip", file.getvalue()))


def test_an_encrypted_member_is_named(corpus):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", "noise")
        archive.writestr("b", "Kites")
        archive.filelist[0].flag_bits |= 1
    with pytest.raises(tl.TokenloomError, match=r"a\.zip/a: encrypted"):
        list(corpus("a.zip", file.getvalue()))
    assert list(corpus("a.zip", file.getvalue(), skip_bad=True)) == ["Kites"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv", "a.jar", "a.npz", "download"])
def test_a_zip_that_is_a_workbook_or_a_package_is_called_one(corpus, name):
    with pytest.raises(tl.TokenloomError, match=r"zip archive.*save the sheet as CSV"):
        list(corpus(name, zipped({"a.txt" if "." in name else "[Content_Types].xml": "<a/>"})))


def test_a_dataset_records_the_archive_as_its_input(corpus):
    tok = tl.train(tl.Corpus.from_texts(["Kites"]), vocab_size=260)
    data = tl.build(corpus("a.zip", zipped(REPOSITORY)), tok, "tokens")
    assert (data.origin(2).file, data.origin(2).line) == ("a.zip/a/b.jsonl.gz", 2)
    assert tl.verify("tokens", inputs=["a.zip"])
    Path("a.zip").write_bytes(zipped(DATASET))
    assert not tl.verify("tokens")
