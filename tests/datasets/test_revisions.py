"""Removing and appending, against a list of documents and against building afresh."""

import json
import random
import shutil
from pathlib import Path

import pytest

import tokenloom as tl
from tokenloom.datasets import revising, stored_documents

STORED = Path(__file__).parents[1] / "released/stored"
ARRANGEMENTS = {
    "plain": {"shard_tokens": 2000},
    "spanning": {"shard_tokens": 90},
    "flat": {"layout": "flat", "validation": 0.2, "shuffle": 1},
    "parquet": {"layout": "parquet", "shard_tokens": 2000, "validation": 0.2, "pack": 48},
    "packed": {"shard_tokens": 500, "pack": 48, "shuffle": 2},
}


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def splits(data):
    return [data] if data.validation is None else [data, data.validation]


def contents(data):
    """For each split, every document's pieces."""
    return [
        [(split.origin(n), split[n].tolist()) for n in range(len(split))] for split in splits(data)
    ]


def by_id(data):
    found = {}
    for held_out, documents in enumerate(contents(data)):
        for origin, ids in documents:
            found.setdefault((origin.id, held_out), []).extend(ids)
    return found


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_alike(data, fresh):
    assert tl.verify(data).faults == ()
    assert by_id(data) == by_id(fresh)
    for ours, theirs in zip(splits(data), splits(fresh), strict=True):
        assert tl.profile(ours) == tl.profile(theirs)
        assert ours.manifest.counts == theirs.manifest.counts
        assert ours.manifest.languages == theirs.manifest.languages
    assert {path.name for path in data.path.iterdir()} == {
        "manifest.json",
        *(file.name for file in data.manifest.files),
    }


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (revising, stored_documents):
        monkeypatch.setattr(module, "IDS_AT_ONCE", 100)


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_a_removal_and_an_append_give_what_a_fresh_build_does(chatml, records, name):
    options = ARRANGEMENTS[name]
    size = 20 if name == "spanning" else 80
    first, second = save(Path("a.jsonl"), records[:size]), records[size - 10 : size + 10]
    data = tl.build(tl.Corpus(first, dedup="exact"), chatml, "whole", **options)
    before = contents(data)
    numbers = random.Random(name).sample(range(len(data)), 5)
    gone = {data.origin(n).id for n in numbers} | {"doc-3"}

    fewer = tl.remove(data, numbers, "fewer", record_id="doc-3", tokenizer=chatml)
    assert contents(fewer) == [[d for d in split if d[0].id not in gone] for split in before]
    kept = [record for record in records[:size] if record["id"] not in gone]
    assert_alike(fewer, tl.build(save(Path("kept.jsonl"), kept), chatml, "fresh", **options))
    assert contents(tl.open_dataset("whole")) == before
    tl.remove(data, numbers, "whole", record_id="doc-3", tokenizer=chatml, overwrite=True)
    assert files("whole") == files("fewer")

    old = files("fewer")
    more = tl.build(save(Path("b.jsonl"), second), chatml, "fewer", append=True)
    both = tl.Corpus(["kept.jsonl", "b.jsonl"], dedup="exact")
    assert_alike(more, tl.build(both, chatml, "fresh", overwrite=True, **options))
    assert [(c.operation, c.parent) for c in more.manifest.history] == [
        ("remove", data.id),
        ("append", fewer.id),
    ]
    if name != "flat":
        shards = {file.name for shard in fewer.manifest.shards for file in shard.files}
        assert {name: old[name] for name in shards}.items() <= files("fewer").items()
    assert len(list(tl.batches(more, 1))) == (
        len(more.packs) - 1 if "pack" in options else len(more)
    )


def test_shards_that_are_not_touched_are_not_written(chatml, corpus):
    data = tl.build(corpus, chatml, "whole", shard_tokens=4000)
    tl.remove(data, 0, "fewer")
    same = [Path("fewer", bin.name).samefile(bin) for bin in sorted(data.path.glob("*.bin"))]
    assert same == [False] + [True] * (len(data.manifest.shards) - 1)


@pytest.mark.parametrize("selector", ["text", "source", "hits"])
def test_nothing_of_a_removed_document_stays(gpt2, records, selector):
    secret = {"id": "zebulon-7", "lang": "cy", "text": "Zebulon lives in Ωmega Street"}
    Path("in").mkdir()
    save(Path("in/a.jsonl"), records[:30])
    Path("zebulon.jsonl").write_text(json.dumps(secret) + "\n{zebulon\n")
    save(Path("z.jsonl"), [secret, *records[30:35]])
    corpus = tl.Corpus(["in", "zebulon.jsonl", "z.jsonl"], dedup="exact", skip_bad=True)
    data = tl.build(corpus, gpt2, "tokens", shard_tokens=300)
    chosen = {
        "text": {"text": "bulon liv", "tokenizer": gpt2},
        "source": {"source": Path("zebulon.jsonl").absolute()},
        "hits": {"documents": tl.find(data, gpt2, "Ωmega")},
    }
    data = tl.remove(data, out="tokens", overwrite=True, **chosen[selector])
    assert [data.origin(n).id for n in range(len(data))] == [r["id"] for r in records[:35]]
    assert not [name for name, content in files("tokens").items() if b"bulon" in content]
    assert gpt2.encode(" Street")[0] not in tl.profile(data).counts.rows[:, 0]
    assert "cy" not in data.manifest.languages
    assert tl.verify(data).faults == ()
    fresh = tl.build(save(Path("kept.jsonl"), records[:35]), gpt2, "fresh")
    assert not tl.drift(fresh, data).drifted


@pytest.mark.parametrize("source", ["in", "in/**/*.jsonl", "{}/in"])
def test_a_source_goes_with_its_files_that_gave_no_document(chatml, records, source, tmp_path):
    Path("in").mkdir()
    save(Path("in/a.jsonl"), records[:3])
    save(Path("in/zebulon.jsonl"), [{"text": "Z"}])
    save(Path("short.jsonl"), [{"text": "S"}])
    source = source.format(tmp_path)
    others = ["short.jsonl", save(Path("b.jsonl"), records[3:5])]
    data = tl.build(tl.Corpus([source, *others], min_chars=2), chatml, "tokens")
    fewer = tl.remove(data, out="fewer", source=source)
    assert [entry.name for entry in fewer.manifest.inputs] == ["short.jsonl", "b.jsonl"]
    assert not [name for name, content in files("fewer").items() if b"zebulon" in content]
    assert len(tl.build(tl.Corpus(source, min_chars=2), chatml, "fewer", append=True)) == len(data)


def test_the_cache_forgets_a_removed_document(chatml, corpus, shard_cache):
    data = tl.build(corpus[1], chatml, "tokens", layout="parquet")
    ids = data[int(data.lengths.argmax())].tobytes()

    def is_cached():
        return any(ids in path.read_bytes() for path in shard_cache.rglob("*") if path.is_file())

    assert is_cached()
    tl.remove(data, data.lengths.argmax(), "tokens", overwrite=True)
    assert not is_cached()


def test_a_removal_that_cannot_be_right_changes_nothing(chatml, gpt2, corpus):
    data = tl.build(corpus, chatml, "tokens", validation=0.2)
    hits, before = tl.find(data, record_id="doc-9"), files("tokens")
    for options, message in [
        ({}, "Say what to remove"),
        ({"documents": []}, "matches no document"),
        ({"documents": [len(data)]}, "There is no document"),
        ({"documents": [-1]}, "There is no document"),
        ({"documents": ["doc-9"]}, "record_id="),
        ({"record_id": ["doc-9", "doc-x"]}, "number 2 of the 2"),
        ({"source": "c.jsonl"}, "a.jsonl"),
        ({"source": corpus}, "every document"),
        ({"text": "loom"}, "name the tokenizer"),
        ({"text": "zebulon", "tokenizer": chatml}, "^(?!.*zebulon)No document"),
        ({"documents": 0, "tokenizer": gpt2}, "Another tokenizer"),
        ({"documents": 0, "overwrite": False}, "dataset itself"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.remove(data, out="tokens", **{"overwrite": True} | options)
    assert files("tokens") == before

    fewer = tl.remove(data.validation, [0], "tokens", overwrite=True)
    assert (len(fewer), len(fewer.validation)) == (len(data), len(data.validation) - 1)
    with pytest.raises(tl.TokenloomError, match="has changed since"):
        tl.remove(data, [0], "other")
    tl.remove("tokens", hits, "other")
    with pytest.raises(tl.TokenloomError, match="Find the documents again"):
        tl.remove("other", hits, "third")


@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_chats_keep_their_masks_and_are_not_added_twice(chatml, chats, dedup):
    rows = [{"id": str(number), "messages": chat} for number, chat in enumerate(chats[:40])]

    def build(name, rows, out, **options):
        corpus = tl.Corpus(save(Path(name), rows), chat=True, dedup=dedup)
        return tl.build(corpus, chatml, out, **options)

    build("a.jsonl", rows[:30], "tokens", pack=400, shard_tokens=2000)
    build("b.jsonl", rows[20:], "tokens", append=True)
    data = tl.remove("tokens", out="fewer", record_id=[5, 35])
    masks = {data.origin(n).id: data.loss_mask(n).tolist() for n in range(len(data))}
    assert len(data) == 38
    assert masks == {
        row["id"]: [*map(bool, tl.encode_chat(chatml, row["messages"]).assistant_mask)]
        for row in rows
        if row["id"] not in ("5", "35")
    }
    assert tl.verify(data).faults == ()


@pytest.mark.parametrize("model", ["wordpiece", "bpe"])
def test_a_duplicate_is_dropped_whatever_the_tokenizer_loses(records, model):
    texts = [" ".join(f"Word{n * m % 1009}  Naïve" for m in range(60)) for n in range(1, 7)]
    tok = tl.train(
        tl.Corpus.from_texts(texts),
        vocab_size=300 if model == "bpe" else 200,
        model=model,
        normalization=["lowercase"],
    )
    end = {"separator": "[SEP]"} if model == "wordpiece" else {}
    tl.build(
        tl.Corpus(save(Path("a.jsonl"), [{"text": t} for t in texts[:4]]), dedup="near"),
        tok,
        "tokens",
        **end,
    )
    data = tl.build(
        tl.Corpus.from_texts([texts[1], texts[2] + " more", *texts[4:]]), tok, "tokens", append=True
    )
    rows = map(json.loads, Path("tokens/dropped.jsonl").read_text().splitlines())
    assert [(row["reason"], row["survivor"]["line"]) for row in rows] == [
        ("exact_duplicate", 2),
        ("near_duplicate", 3),
    ]
    assert len(data) == 6


@pytest.mark.parametrize("dedup", [None, "exact"])
def test_the_same_append_twice_adds_once(chatml, corpus, dedup, caplog):
    tl.build(tl.Corpus(corpus[0], dedup=dedup), chatml, "tokens")
    once = tl.build(corpus[1], chatml, "tokens", append=True)
    assert tl.build(corpus[1], chatml, "tokens", append=True).id == once.id
    assert "is unchanged" in caplog.text


def test_a_file_is_not_taken_for_appended_by_the_options_of_another(chatml, caplog):
    def build(name, append=True, **options):
        save(Path(name), [{"text": name}, {"text": name * 9}])
        return len(tl.build(tl.Corpus(name, **options), chatml, "tokens", append=append))

    assert [build("a.jsonl", False, min_chars=20), build("b.jsonl"), build("b.jsonl")] == [1, 3, 3]
    for options in ({}, {"min_chars": 30}):
        with pytest.raises(tl.TokenloomError, match="there twice"):
            build("a.jsonl", **options)
    assert build("a.jsonl", dedup="exact") == 4


@pytest.mark.parametrize(
    ("first", "second", "warning"),
    [
        ({"decontaminate": "exam.txt"}, {"decontaminate": "exam.txt"}, "--decontaminate"),
        ({"min_chars": 2}, {"min_chars": 1}, "--min-chars"),
        ({"dedup": "exact"}, {"dedup_lines": True}, "--dedup near"),
        ({"redact": "email", "redact_allow": "a.org"}, {"redact": "all"}, None),
    ],
)
def test_an_append_warns_of_other_cleaning(chatml, records, caplog, first, second, warning):
    Path("exam.txt").write_text("Which owl hunts by day?")
    tl.build(tl.Corpus(save(Path("a.jsonl"), records[:20]), **first), chatml, "d", validation=0.3)
    Path("exam.txt").write_text("Which kite is red?")
    caplog.clear()
    tl.build(tl.Corpus(save(Path("b.jsonl"), records[20:21]), **second), chatml, "d", append=True)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


def test_a_decontaminated_dataset_takes_no_unchecked_corpus(chatml):
    exam = tl.Corpus.from_texts([question := "Which owl hunts by day?"])
    tl.build(tl.Corpus.from_texts(["Kites"], decontaminate=exam), chatml, "d")
    with pytest.raises(tl.TokenloomError, match="--decontaminate"):
        tl.build(tl.Corpus.from_texts([question]), chatml, "d", append=True)
    checked = tl.Corpus.from_texts([question, "Owls"], decontaminate=exam)
    assert len(tl.build(checked, chatml, "d", append=True)) == 2


def test_a_file_that_is_written_anew_each_day_can_be_appended_each_day(chatml, records):
    for day in range(3):
        today = save(Path("today.jsonl"), records[day * 10 : day * 10 + 10])
        data = tl.build(today, chatml, "tokens", append=day > 0)
    found = tl.verify(data)
    assert (len(data), found.faults, found.checked_inputs) == (30, (), 1)
    tl.build(save(Path("other.jsonl"), records[30:32]), chatml, "tokens", append=True)
    fewer = tl.remove("tokens", out="fewer", source="today.jsonl")
    assert [entry.name for entry in fewer.manifest.inputs] == ["other.jsonl"]


def test_a_path_does_not_remove_its_namesakes(chatml, records, tmp_path, monkeypatch):
    for name in ("0", "1", "work"):
        Path(name).mkdir()
    monkeypatch.chdir("work")
    tl.build(tl.Corpus.from_texts(["Owls"]), chatml, "tokens")
    for day in range(2):
        part = save(tmp_path / f"{day}/part.jsonl", records[day : day + 1])
        tl.build(part, chatml, "tokens", append=True)
    with pytest.raises(tl.TokenloomError, match=r"2 corpora .* recorded as 'part\.jsonl'"):
        tl.remove("tokens", out="fewer", source=part)
    assert len(tl.remove("tokens", out="fewer", source="part.jsonl")) == 1


def test_an_append_that_disagrees_is_refused_by_name(chatml, gpt2, corpus, chat_file, records):
    def redacted(sources):
        return tl.Corpus(sources, redact=["email"])

    tl.build(redacted(corpus[1]), chatml, "tokens", layout="flat")
    before, new = files("tokens"), save(Path("new.jsonl"), records[:5])
    for options, message in [
        ({"out": "absent"}, "no dataset"),
        ({"overwrite": True}, "Leave out one"),
        ({"tok": gpt2}, "Another tokenizer"),
        ({"layout": "megatron"}, "--layout"),
        ({"pack": 64}, "--pack"),
        ({"validation": 0.1}, "--validation"),
        ({"dropout": 0.1}, "--dropout"),
        ({"separator": "<|im_start|>"}, "--separator"),
        ({"corpus": new}, "email redacted"),
        ({"corpus": tl.Corpus(chat_file, chat=True, redact=["email"])}, "--chat"),
        ({"corpus": redacted([new, corpus[1]])}, "there twice"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.build(
                **{"corpus": redacted(new), "tok": chatml, "out": "tokens"} | options, append=True
            )
    assert files("tokens") == before


@pytest.mark.parametrize("name", ["dataset-1", "dataset-1-profiled", "dataset-2", "dataset-3-cut"])
def test_a_dataset_of_an_earlier_release_is_revised(name):
    data = tl.open_dataset(shutil.copytree(STORED / name, "tokens"))
    for number in range(len(data)):
        fewer = tl.remove(data, number, "fewer", overwrite=True)
        others = data.first_pieces != data.first_pieces[number]
        assert contents(fewer)[0] == [
            d for d, stays in zip(contents(data)[0], others, strict=True) if stays
        ]
        assert tl.verify(fewer).faults == ()
    if name.startswith("dataset-1"):
        tok = tl.load(STORED / "tokenizer-1-bpe")
        texts = tl.Corpus.from_texts([tok.decode(data[0][:-1]), "Owls"], dedup="exact")
        more = tl.build(texts, tok, "tokens", append=True)
        assert [ids.tolist() for ids in more][len(data) :] == [[*tok.encode("Owls"), 0]]
        assert tl.verify(more).faults == ()
