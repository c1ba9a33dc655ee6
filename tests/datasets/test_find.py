"""A document is a hit exactly if the text is in its decoded text."""

import json
import random
import re
import shutil
from pathlib import Path

import commands
import published
import pytest
import sentencepiece
from media_samples import picture, saved
from released.documents import DOCUMENTS

import tokenloom as tl
from tokenloom import media
from tokenloom.datasets import finding

STORED = Path(__file__).parent.parent / "released" / "stored"
PIECES = [
    *[
        "The",
        "the",
        "loom",
        "weaves",
        "猫",
        "Naïve",
        "42",
        "owl's",
        "ﬁne",
        "🦉",
        ",",
        ".",
        "(",
        "नमस्ते",
    ],
    "\n",
    " ",
    " ",
    " ",
    " ",
]
BUILDS = {
    "spanning shards": {"shard_tokens": 700},
    "parquet": {"layout": "parquet", "shuffle": 1, "validation": 0.3},
    "flat and sampled": {"layout": "flat", "dropout": 0.3, "seed": 1},
    "cut into rows": {"pack": 16, "shard_tokens": 700, "shuffle": 2, "validation": 0.3},
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(finding, "_BLOCK_IDS", 200)
    monkeypatch.setattr(finding, "_TASK_IDS", 500)
    monkeypatch.setattr(finding, "_FEW_DOCUMENTS", 3)


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(3)
    sizes = [*rng.choices([1, 2, 5, 30], k=40), 900]
    return ["".join(rng.choices(PIECES, k=size)) + "x" for size in rng.sample(sizes, len(sizes))]


@pytest.fixture(scope="module")
def data(corpus, gpt2, tmp_path_factory):
    return tl.build(corpus, gpt2, tmp_path_factory.mktemp("data") / "tokens", validation=0.2)


def parts_of(texts, count, seed=0):
    """Cut anywhere, and some across two documents."""
    rng = random.Random(seed)
    for _ in range(count):
        text = rng.choice(texts) + rng.choice(["", rng.choice(texts)])
        start = rng.randrange(len(text))
        yield text[start : start + rng.choice([1, 3, 8, 20, 120])]


def counts(hits):
    """By the place of each text in the corpus."""
    found = {hit.origin.line - 1: hit.count for hit in hits}
    assert len(found) == len(hits)
    return found


def law(texts, query):
    return {number: text.count(query) for number, text in enumerate(texts) if query in text}


@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_every_kind_of_dataset_keeps_the_law(options, texts, gpt2, tmp_path):
    data = tl.build(tl.Corpus.from_texts(texts), gpt2, tmp_path / "tokens", **options)
    for query in [*parts_of(texts, 25), max(texts, key=len), "x<|endoftext|>"]:
        hits = tl.find(data, gpt2, query, threads=2)
        assert counts(hits) == law(texts, query), query
        for hit in hits:
            split = data.validation if hit.split == "validation" else data
            assert split.origin(hit.document) == hit.origin
            assert query in hit.snippet
            assert query.encode()[-1] in gpt2.decode_bytes(split[hit.document])


@pytest.mark.parametrize("name", ["bert-cased", "t5", "mistral-spm"])
def test_every_family_keeps_the_law_by_its_own_librarys_decode(name, texts, tmp_path):
    tok = published.load(name)
    if name.endswith("spm"):
        oracle = sentencepiece.SentencePieceProcessor(str(published.path(name)))
        decoded = oracle.decode(oracle.encode(texts))
    else:
        oracle = published.reference(name)
        rows = [row.ids for row in oracle.encode_batch(texts, add_special_tokens=False)]
        decoded = oracle.decode_batch(rows, skip_special_tokens=False)
    separator = "[SEP]" if name == "bert-cased" else "</s>"
    data = tl.build(tl.Corpus.from_texts(texts), tok, tmp_path / "tokens", separator=separator)
    # What is cut from the spelling of the unknown token would be stored otherwise as a text.
    known = [part for text in decoded for part in re.split(r" ?(?:\[UNK]|<unk>) ?", text) if part]
    parts = [next(parts_of([part], 1, seed)) for seed, part in enumerate(known[:40])]
    for query in [*parts, " the", " The", "x ", separator, "[CLS]", "weavesx"]:
        assert counts(tl.find(data, tok, query)) == law(decoded, query), query


def test_a_text_is_sought_as_the_tokenizer_stores_it(tmp_path, caplog):
    tok = published.load("bert")
    texts = ["The Café's\tMENU (v2).\n", "owls 🦉 hoot", "a concatenation", "a cat sat"]
    data = tl.build(tl.Corpus.from_texts(texts), tok, tmp_path / "tokens", separator="[SEP]")
    for query, lines, warning in [
        ("S\n\nmenu (V", [1], ""),
        (texts[0], [1], "drops or replaces characters"),
        ("ls 🐍 ho", [2], "drops or replaces characters"),
        ("[UNK]", [2], ""),
        (" CAT ", [4], "white space at the ends"),
        ("dog", [], ""),
    ]:
        caplog.clear()
        assert [hit.origin.line for hit in tl.find(data, tok, query)] == lines
        assert warning in caplog.text and bool(caplog.text) == bool(warning)
    for query, message in [("🦉", "--token-ids 100"), ("\n", "not store"), (b"Caf\xc3", "UTF-8")]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.find(data, tok, query)
    assert [hit.document for hit in tl.find(data, token_ids=100)] == [1]


@pytest.mark.parametrize("name", ["bpe", "unigram", "wordpiece"])
def test_a_tokenizer_without_a_decoder_finds_across_token_edges(name, tmp_path):
    spec = json.loads((STORED / f"tokenizer-1-{name}" / "tokenizer.json").read_bytes())
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec | {"decoder": None}))
    tok = tl.load(tmp_path / "tokenizer.json")
    eos = tok.id_to_token(tl.load(STORED / f"tokenizer-1-{name}").role_ids["eos"])
    data = tl.build(tl.Corpus.from_texts(DOCUMENTS), tok, tmp_path / "tokens", separator=eos)
    for start in range(12, 40):
        assert list(counts(tl.find(data, tok, DOCUMENTS[0][start : start + 9]))) == [0]


def test_bytes_may_end_inside_a_character(data, gpt2, records):
    query = "猫 🦉".encode()[1:-1]
    expected = {record["id"] for record in records if query in record["text"].encode()}
    assert {hit.origin.id for hit in tl.find(data, gpt2, query)} == expected != set()


@pytest.mark.parametrize("options", [{"shard_tokens": 700}, {"pack": 16, "shard_tokens": 700}])
def test_runs_of_ids_are_found_within_documents(options, texts, gpt2, tmp_path):
    data = tl.build(tl.Corpus.from_texts(texts), gpt2, tmp_path / "tokens", **options)
    rows = [gpt2.encode(text) for text in texts]
    for run in [[87], [50256], [87, 50256], max(rows, key=len)[150:400], rows[0][:2]]:
        found = [sum(ids[at : at + len(run)] == run for at in range(len(ids))) for ids in rows]
        assert counts(tl.find(data, token_ids=run)) == {n: c for n, c in enumerate(found) if c}
    either = tl.find(data, gpt2, token_ids=[[50256], [87]])
    assert {(hit.matched, "x" in hit.snippet) for hit in either} == {(((87,),), True)}


@pytest.mark.parametrize("options", [{"shard_tokens": 50}, {"pack": 16, "validation": 0.5}])
def test_a_record_is_found_once_by_its_id(options, records, gpt2, tmp_path):
    rows = [{"id": number // 2, "text": row["text"]} for number, row in enumerate(records[:30])]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = tl.build(tmp_path / "a.jsonl", gpt2, tmp_path / "tokens", **options)
    assert counts(tl.find(data, record_id=range(15))) == dict.fromkeys(range(30), 1)
    hits = sorted(tl.find(data, gpt2, record_id="1"), key=lambda hit: hit.origin.line)
    assert [(hit.origin.line, hit.snippet[:2]) for hit in hits] == [(3, "2 "), (4, "3 ")]
    assert tl.find(data, record_id="absent") == []


def test_several_texts_a_limit_and_one_split(data, gpt2, records):
    hits = tl.find(data, gpt2, ["owl owl", "猫 猫"])
    expected = {
        record["id"]: matched
        for record in records
        if (matched := tuple(text for text in ("owl owl", "猫 猫") if text in record["text"]))
    }
    assert {hit.origin.id: hit.matched for hit in hits} == expected
    assert hits == sorted(hits, key=lambda hit: (hit.split, hit.document))
    assert tl.find(data.path, gpt2, ["owl owl", "猫 猫"], limit=7) == hits[:7]
    held_out = [hit for hit in hits if hit.split == "validation"]
    assert tl.find(data.validation, gpt2, ["owl owl", "猫 猫"]) == held_out != []


def test_chats_are_searched_with_their_markers(chat_file, chatml, tmp_path):
    data = tl.build(tl.Corpus(chat_file, chat=True), chatml, tmp_path / "tokens", pack=512)
    for query in ("owl<|im_end|>\n<|im_start|>assistant", "<|im_start|>user\n猫"):
        found = {hit.document: hit.count for hit in tl.find(data, chatml, query)}
        assert found == law(map(chatml.decode, data), query) != {}


def test_no_match_spans_a_picture(chatml, tmp_path):
    (tmp_path / "a.png").write_bytes(saved(picture(0)))
    tok = media.learn(chatml, tmp_path / "a.png", codes=4, image_size=32, patch_size=8)
    (tmp_path / "a.jsonl").write_text(json.dumps({"parts": ["warp", {"image": "a.png"}, "weft"]}))
    data = tl.build(tl.Corpus(tmp_path / "a.jsonl", mixed=True), tok, tmp_path / "tokens")
    assert [len(tl.find(data, tok, text)) for text in ("arp", "wef", "warpweft")] == [1, 1, 0]


def test_released_datasets_are_searched():
    tok = tl.load(STORED / "tokenizer-1-bpe")
    for query in ("weft warp", "好き", "<|endoftext|>", "e"):
        hits = tl.find(STORED / "dataset-1", tok, query)
        assert {hit.document: hit.count for hit in hits} == law(DOCUMENTS, query)
    hits = tl.find(STORED / "dataset-2", record_id=[f"chat-{n}" for n in range(9)])
    stored = json.loads((STORED / "dataset-2.json").read_text())
    names = [(split, id_) for split in ("training", "validation") for id_ in stored[split]["names"]]
    assert [(hit.split, hit.origin.id) for hit in hits] == names


@pytest.mark.parametrize(("name", "query"), [("bin", "token_ids"), ("origins", "record_id")])
def test_damage_is_noticed(name, query, data, tmp_path):
    file = shutil.copytree(data.path, tmp_path / "tokens") / f"val-00000.{name}"
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(tl.TokenloomError, match=f"val-00000.{name} is damaged"):
        tl.find(tmp_path / "tokens", **{query: 7})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to find"),
        ({"text": "a", "record_id": "a"}, "just one of"),
        ({"text": ""}, "which is empty"),
        ({"text": []}, "text is empty"),
        ({"text": ["a", 7]}, "text 2, whose type is int"),
        ({"text": "a\udc80"}, "not UTF-8"),
        ({"text": "a", "limit": 0}, "from 1 up"),
        ({"token_ids": [1, 300]}, "from 0 to 299"),
        ({"token_ids": "the"}, "Give a whole number"),
        ({"record_id": [None]}, "strings or whole numbers"),
        ({"record_id": "a"}, "holds no record ids"),
        ({"text": "a", "tok": None}, "not a Tokenizer"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.find(STORED / "dataset-1", **{"tok": tl.load(STORED / "tokenizer-1-bpe")} | options)


def test_another_tokenizer_is_refused(data, chatml):
    with pytest.raises(tl.TokenloomError, match="Another tokenizer made"):
        tl.find(data, chatml, "owl")


def test_the_command_prints_inert_lines_or_json(chatml, tmp_path):
    rows = [{"id": "a\x1b[2J", "text": "key\n\x1b[31mkey"}, {"id": "b", "text": "lock"}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "texts.txt").write_text("ock\r\nabsent\r\n", encoding="utf-8-sig")
    chatml.save(tmp_path / "tok")
    tl.build(tmp_path / "a.jsonl", chatml, tmp_path / "tokens")

    def told(*arguments, **options):
        return commands.told("find", "tokens", *arguments, cwd=tmp_path, **options)

    assert told("key", "-t", "tok").endswith(
        "a.jsonl:1  id a\\x1b[2J  2 times  key\\n\\x1b[31mkey\n"
    )
    run = ",".join(map(str, chatml.encode("lock")))
    for query in (
        ["--texts", "texts.txt", "-t", "tok"],
        ["--token-ids", run],
        ["--record-id", "b"],
    ):
        (hit,) = json.loads(told(*query, "--json"))["hits"]
        assert (hit["document"], hit["split"], hit["origin"]["line"]) == (1, "training", 2)
    assert "with -t" in told("key", exits=2)
    assert "whole numbers" in told("--token-ids", "key", exits=2)
