import json
import pickle
import random
import subprocess
import sys
from itertools import count, islice

import published
import pytest

import tokenloom as tl
from tokenloom.pipeline.documents import BATCH_BYTES


@pytest.mark.parametrize("seed", range(30))
def test_a_corpus_gives_its_datasets_batches(corpus, data, tok, listed, seed):
    pick = random.Random(seed).choice
    options = pick([{}, {"window": 33}, {"bucket": True}, {"bucket": True, "max_length": 30}])
    options |= pick([{}, {"world_size": 3, "rank": 2}])
    options |= pick([{}, {"drop_last": True}, {"steps": 140}])
    options |= {"shuffle": pick([None, seed]), "epoch": pick([0, 3]), "start": pick([0, 5])}
    size = pick([1, 4])
    options |= {"boundaries": seed % 2 == 0}
    stream = pickle.loads(pickle.dumps(tl.batches(corpus, size, tokenizer=tok, **options)))
    assert listed(stream) == listed(tl.batches(data, size, **options))


def test_so_do_chats(chat_corpus, build, tok, listed):
    options = {"shuffle": 0, "max_length": 60}
    stream = tl.batches(chat_corpus, 4, tokenizer=tok, **options)
    assert listed(stream) == listed(tl.batches(build(chat_corpus), 4, **options))


def test_a_chat_that_the_template_cannot_take_is_named_or_skipped(chats, tok, tmp_path, caplog):
    path = tmp_path / "chats.jsonl"
    bad = [{"role": "user", "content": "a"}, {"role": "assistant", "content": [{"type": "image"}]}]
    path.write_text("\n".join(json.dumps({"messages": chat}) for chat in (chats[0], bad)))
    with pytest.raises(tl.TokenloomError, match="line 2"):
        list(tl.batches(tl.Corpus(path, chat=True), 1, tokenizer=tok))
    assert len(list(tl.batches(tl.Corpus(path, chat=True, skip_bad=True), 1, tokenizer=tok))) == 1
    assert "Skipped 1 bad record" in caplog.text


def test_so_does_a_cleaned_corpus(texts, build, tok, listed):
    corpus = tl.Corpus.from_texts(texts * 2, dedup="exact", min_chars=50)
    built = build(corpus)
    assert len(built) < len(texts)
    assert listed(tl.batches(corpus, 4, tokenizer=tok)) == listed(tl.batches(built, 4))


def test_so_does_a_document_that_is_read_in_parts(build, tmp_path):
    tok = published.load("bert")
    (tmp_path / "a.txt").write_text("international organization\n" * (BATCH_BYTES // 12))
    (tmp_path / "b.txt").write_text("short")
    built = build(tmp_path, tok, separator="[SEP]")
    for shape in ({"window": 100_000}, {"max_length": 9}):
        stream = tl.batches(tmp_path, 2, tokenizer=tok, separator="[SEP]", **shape)
        for ours, theirs in zip(stream, tl.batches(built, 2, **shape), strict=True):
            assert (ours["labels"] == theirs["labels"]).all()


def test_a_small_buffer_shuffles_rows_among_their_neighbours(corpus, data, tok, listed):
    plain = listed(tl.batches(data, 1, window=100))
    stream = tl.batches(corpus, 1, window=100, shuffle=0, tokenizer=tok, buffer_tokens=1000)
    places = [plain.index(batch) for batch in listed(stream)]
    assert places != sorted(places) == list(range(len(plain)))
    assert [place // 10 for place in places] == [place // 10 for place in sorted(places)]


def test_an_endless_corpus_is_read_only_as_far_as_is_needed(tok):
    corpus = tl.Corpus.from_texts(f"{n} " + "loom " * 2000 for n in count())
    stream = tl.batches(corpus, 2, window=64, shuffle=0, tokenizer=tok, buffer_tokens=10_000)
    assert [batch["labels"].shape for batch in islice(stream, 3)] == [(2, 64)] * 3


def test_a_start_past_the_end_is_not_an_empty_epoch(corpus, tok):
    with pytest.raises(tl.TokenloomError, match="only 51 steps"):
        list(tl.batches(corpus, 4, tokenizer=tok, start=52))


def test_loading_does_not_import_torch(corpus, tok, tmp_path):
    tok.save(tmp_path)
    script = (
        "import sys, tokenloom as tl;"
        "assert list(tl.batches(sys.argv[1], 4, tokenizer=tl.load(sys.argv[2])));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, corpus, tmp_path], check=True)


def test_a_datasets_folder_is_not_taken_for_a_corpus(data, tok):
    with pytest.raises(tl.TokenloomError, match=r"is a dataset\. Pass open_dataset"):
        tl.batches(data.path, 2, tokenizer=tok)
