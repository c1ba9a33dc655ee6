"""Datasets and batches with dropout."""

import json
import shutil

import published
import pytest

import tokenloom as tl
from tokenloom.errors import InputError
from tokenloom.pipeline import documents, sections

TEXT = "The unhappiness of internationalization, said the naïve café. " * 8


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Equal documents in equal files, over several sections and batches."""
    monkeypatch.setattr(sections, "SECTION_BYTES", 6000)
    monkeypatch.setattr(documents, "BATCH_BYTES", 2000)
    (folder := tmp_path / "corpus").mkdir()
    for name in "abc":
        (folder / f"{name}.jsonl").write_text((json.dumps({"text": TEXT}) + "\n") * 20)
    return folder


def rows(data):
    return [tuple(data[i].tolist()) for i in range(len(data))]


def test_a_seed_fixes_a_dataset_whose_documents_all_differ(corpus, gpt2, tmp_path):
    options = {"dropout": 0.3, "seed": 7}
    data = tl.build(corpus, gpt2, tmp_path / "one", threads=1, **options)
    assert len(set(rows(data))) == 60
    assert set(gpt2.decode_batch(rows(data))) == {TEXT + "<|endoftext|>"}
    assert options.items() <= data.manifest.options.items()
    assert tl.verify(data, tokenizer=gpt2)
    moved = shutil.copytree(corpus, tmp_path / "moved")
    assert tl.build(moved, gpt2, tmp_path / "three", threads=3, **options).id == data.id
    other = tl.build(corpus, gpt2, tmp_path / "other", dropout=0.3, seed=8)
    assert not set(rows(other)) & set(rows(data))
    with pytest.raises(InputError, match="built with dropout"):
        tl.drift(data, corpus, tokenizer=gpt2)
    plain = tl.build(corpus, gpt2, tmp_path / "plain")
    assert tl.build(corpus, gpt2, tmp_path / "zero", dropout=0).id == plain.id


def test_framing_surrounds_samples_and_empty_documents(tmp_path):
    tok, texts = published.load("roberta"), ["", TEXT, "", "", TEXT]
    data = tl.build(
        tl.Corpus.from_texts(texts), tok, tmp_path / "out", separator="</s>", dropout=0.3, seed=1
    )
    assert tok.decode_batch(rows(data)) == [f"<s>{text}</s>" for text in texts]


def test_a_build_without_a_seed_resumes_with_the_one_that_it_drew(corpus, gpt2, tmp_path):
    def stop(stage, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tl.build(corpus, gpt2, tmp_path / "out", dropout=0.3, progress=stop)
    (drawn,) = (file.read_bytes() for file in tmp_path.rglob("seed"))
    with pytest.raises(InputError, match="dropout"):
        tl.build(corpus, gpt2, tmp_path / "out", dropout=0.2)
    data = tl.build(corpus, gpt2, tmp_path / "out", dropout=0.3)
    seed = data.manifest.options["seed"]
    assert b"%d" % seed in drawn
    assert tl.build(corpus, gpt2, tmp_path / "again", dropout=0.3, seed=seed).id == data.id


def test_the_commands_sample_as_the_library_does(corpus, tmp_path, command):
    flags = "--dropout", "0.3", "--seed", "2"
    command("run", corpus, "-o", tmp_path / "run", "--vocab-size", "300", *flags)
    tok = tl.load(folder := tmp_path / "run" / "tokenizer")
    built = tl.build(corpus, tok, tmp_path / "built", dropout=0.3, seed=2)
    assert rows(tl.open_dataset(tmp_path / "run" / "tokens")) == rows(built)
    printed = command("encode", "-t", folder, TEXT, "--json", *flags)
    assert json.loads(printed)["ids"] == tok.encode(TEXT, dropout=0.3, seed=2)


def test_each_epoch_is_a_fresh_sample_and_resumes(corpus, gpt2):
    def steps(**options):
        found = tl.batches(corpus, 1, tokenizer=gpt2, dropout=0.3, **{"seed": 1} | options)
        return [tuple(batch["input_ids"][0].tolist()) for batch in found]

    whole = steps(steps=120)
    assert len(set(whole)) == 120
    assert steps(steps=120, start=70, threads=1) == whole[70:]
    assert steps(epoch=1) == whole[60:]
    assert steps(steps=60, rank=1, world_size=2) == whole[1::2]
    with pytest.raises(InputError, match="seed"):
        steps(seed=None, world_size=2)


def test_chats_are_refused(gpt2, tmp_path):
    (file := tmp_path / "chats.jsonl").write_text('{"messages":[{"role":"user","content":"a"}]}\n')
    with pytest.raises(InputError, match="not for chats"):
        tl.batches(tl.Corpus(file, chat=True), 1, tokenizer=gpt2, dropout=0.1)


def test_a_streamed_document_is_sampled_alike_by_any_threads(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_BYTES", 1 << 20)
    (file := tmp_path / "long.txt").write_text(text := TEXT * 8500)
    one, three = (
        tl.build(file, gpt2, tmp_path / str(n), dropout=0.1, seed=1, threads=n) for n in (1, 3)
    )
    assert one.id == three.id
    assert gpt2.decode(one[0][:-1]) == text
    assert one.tokens > 1.05 * gpt2.count(text)
