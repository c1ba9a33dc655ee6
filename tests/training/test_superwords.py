import random
from pydoc_data.topics import topics

import pytest
import tokenizers
from training.helpers import SAMPLE, invented_language, train, write_records

import tokenloom as tl
from tokenloom.errors import InputError
from tokenloom.pipeline import documents
from tokenloom.training import counting

PROSE = [topics[name] for name in sorted(topics)]
# The prose changes with Python, so one long phrase is frequent in any version.
SEEN = [*PROSE[8:], *[SAMPLE] * 20, *["so the kite is in the sky"] * 100]
UNSEEN = PROSE[:8]


@pytest.fixture(scope="module")
def wide():
    return train(SEEN, vocab_size=2500, superwords=0.2, terms=["HIPAA"])


def texts_of(tok):
    return [tok.decode([i]) for i in range(tok.vocab_size)]


def tokens_for(tok, texts=UNSEEN):
    return len(tok.encode_batch(texts).ids)


def assert_read_alike(tok, folder):
    tok.save(folder)
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in (*UNSEEN, SAMPLE):
        expected = theirs.encode(text)
        assert tok.encode(text) == expected.ids and tok.decode(expected.ids) == text
        assert tok.encode_with_offsets(text).offsets.tolist() == list(map(list, expected.offsets))


def test_the_last_fifth_may_cross_spaces_and_saves_tokens(wide, tmp_path):
    widths = [len(text.split()) for text in texts_of(wide)]
    assert (len(widths), max(widths[:2000]), max(widths)) == (2500, 1, 4)
    assert not any(": " in text or "\n" in text.rstrip() for text in texts_of(wide))
    assert tokens_for(wide) < 0.95 * tokens_for(train(SEEN, vocab_size=2500))
    assert_read_alike(wide, tmp_path / "wide")


def test_a_term_stays_a_token_of_its_own():
    tok = train(
        ["one of the HIPAA rules"] * 500 + SEEN, vocab_size=900, superwords=0.2, terms=["HIPAA"]
    )
    assert " HIPAA" in [tok.decode([i]) for i in tok.encode("one of the HIPAA rules")]


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({}, ["123", "456", "7"]),
        ({"pattern": "qwen2"}, list("1234567")),
        ({"digits": "three-right"}, ["1", "234", "567"]),
    ],
)
def test_digits_and_cut_terms_hold_beside_superwords(options, groups, tmp_path):
    terms, text = ["GPT-4", "machine learning"], "the GPT-4 of machine learning is 1234567"
    tok = train([text] * 500 + SEEN, vocab_size=900, superwords=0.2, terms=terms, **options)
    pieces = [tok.decode([i]) for i in tok.encode(text)]
    assert pieces[-len(groups) :] == groups and {" GPT-4", " machine learning"} < set(pieces)
    assert_read_alike(tok, tmp_path / "tok")


def test_a_cut_term_is_found_beside_symbols_that_would_merge_with_its_letters(tmp_path):
    texts, terms = ["(each (either _mean _most"] * 500 + SEEN, ["e-mail", "machine learning"]
    train(texts, vocab_size=900, terms=terms).save(tmp_path / "plain")
    # A lone file has no history to list the terms.
    lone = tmp_path / "lone.json"
    lone.write_bytes((tmp_path / "plain" / "tokenizer.json").read_bytes())
    for tok in (
        train(texts, vocab_size=900, superwords=0.2, terms=terms),
        tl.extend(tl.load(lone), tl.Corpus.from_texts(texts), new_tokens=50, superwords=1),
    ):
        assert set(terms) < {tok.decode([i]) for i in tok.encode("(e-mail) _machine learning_")}


def test_a_gguf_file_comes_with_a_warning_of_older_builds(tmp_path):
    tok = train(SEEN, vocab_size=900, superwords=0.2, pattern="llama3")
    assert "refuse the file" in str(tl.convert(tok, tmp_path / "wide.gguf").departures)


def test_dropout_warns_that_phrases_get_little_noise(wide, caplog):
    assert wide.decode(wide.encode(SAMPLE, dropout=0.1, seed=0)) == SAMPLE
    assert "does not split text into words" in caplog.text


def test_marks_stay_with_their_letters():
    tok = train(["मैं नहीं हैं।"] * 500 + SEEN, vocab_size=900, superwords=0.2)
    assert tok.count("मैं नहीं हैं।") == 1


def test_a_long_text_is_streamed_healed_and_chunked(wide):
    text = "".join(PROSE) * 3
    parts = list(wide.engine.parts([text]))
    ids = wide.encode_with_offsets(text).ids.tolist()
    assert len(parts) > 2 and wide.encode_batch(parts).ids.tolist() == wide.encode(text) == ids
    stream = wide.decode_stream()
    assert "".join(map(stream.push, ids[:500])) == wide.decode(ids[:500])
    rng = random.Random(0)
    for start in rng.sample(range(100_000), 150):
        cut = start + rng.randint(1, 120)
        healed, whole = wide.heal(text[start:cut]), wide.encode(text[start : cut + 60])
        assert whole[: len(healed.ids)] == healed.ids and whole[len(healed.ids)] in healed.allowed
    chunks = tl.chunk(wide, text[:30_000], 40)
    assert "".join(chunk.text for chunk in chunks) == text[:30_000]
    assert all(wide.count(chunk.text) == chunk.count <= 40 for chunk in chunks)


def test_several_sizes_are_those_trained_alone():
    sizes = tl.compare_sizes(
        tl.Corpus.from_texts(SEEN),
        [600, 900],
        held_out=tl.Corpus.from_texts(UNSEEN),
        superwords=0.2,
    )
    alone = [train(SEEN, vocab_size=size, superwords=0.2) for size in (600, 900)]
    assert [each.tokenizer.fingerprint for each in sizes] == [tok.fingerprint for tok in alone]


def test_a_mix_weighs_phrases_too(tmp_path):
    one, other = invented_language("abcdef", 1), invented_language("uvwxyz", 2)
    rows = [row for n in range(40) for row in (("one", one(400, n)), ("other", other(400, n)))]
    corpus = write_records(tmp_path / "c.jsonl", rows)
    tok = tl.train(
        corpus, vocab_size=1200, superwords=0.2, by="lang", weights={"one": 1, "other": 9}
    )
    phrases = [text for text in texts_of(tok) if len(text.split()) > 1]
    assert sum(text.strip()[0] in "uvwxyz" for text in phrases) > 0.8 * len(phrases) > 50


def test_a_sample_of_phrases_serves_nearly_as_well_on_any_threads(monkeypatch):
    options = {"vocab_size": 1500, "superwords": 0.1}
    whole = train(SEEN, **options)
    monkeypatch.setattr(documents, "BATCH_BYTES", 30_000)
    monkeypatch.setattr(counting, "_PHRASE_BUDGET", 2_000_000)
    sampled, again = (train(SEEN, threads=threads, **options) for threads in (1, 3))
    assert whole.fingerprint != sampled.fingerprint == again.fingerprint
    assert tokens_for(sampled) < 1.02 * tokens_for(whole)


def test_extending_gives_superwords_to_a_plain_tokenizer_and_more_to_one_that_has_them(
    wide, tmp_path
):
    corpus = tl.Corpus.from_texts(SEEN)
    plain = train(SEEN, vocab_size=1500, pattern="gpt2")
    for name, parent, more in (("plain", plain, {"superwords": 0.5}), ("wide", wide, {})):
        grown = tl.extend(parent, corpus, new_tokens=400, **more)
        old, new = texts_of(grown)[:-400], texts_of(grown)[-400:]
        assert old == texts_of(parent) and 1 < max(len(text.split()) for text in new) <= 4
        words_only = tl.extend(parent, corpus, new_tokens=400, superwords=0)
        assert max(len(text.split()) for text in texts_of(words_only)[-400:]) == 1
        assert tokens_for(grown, SEEN) < tokens_for(words_only, SEEN)
        assert_read_alike(grown, tmp_path / name)


@pytest.mark.parametrize(
    "more", [{}, {"superwords": 0.2}, {"model": "unigram"}, {"model": "wordpiece"}]
)
def test_a_word_of_few_documents_earns_no_token(more):
    texts = [" SolidGoldMagikarp" * 3000] * 2 + [" Zyzzyva" * 3000] * 3 + SEEN
    spoiled, tok = (train(texts, vocab_size=900, min_documents=n, **more) for n in (1, 3))
    assert spoiled.count(" SolidGoldMagikarp", add_special_tokens=False) == 1
    assert (
        tok.count(" SolidGoldMagikarp") > 6 and tok.count(" Zyzzyva", add_special_tokens=False) == 1
    )


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_rare_words_still_teach_their_common_parts(model):
    rng, names = random.Random(0), ["東京大学", "図書館", "研究室"]
    texts = ["".join(rng.choices([*names, *"のとでにはがを"], k=30)) for _ in range(300)]
    tok = train(texts, vocab_size=330, model=model, min_documents=3)
    assert [tok.count(name) for name in names] == [1, 1, 1]


def test_a_word_that_is_seen_once_earns_no_token_where_there_is_room():
    texts = [" kite owl"] * 3 + [" Zyzzyva"]
    assert train(texts, vocab_size=257 + 14).count(" Zyzzyva") == 1
    with pytest.raises(InputError, match="only 264 of"):
        train(texts, vocab_size=257 + 14, min_documents=3)


def test_a_long_document_counts_once_however_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_BYTES", 200_000)
    (tmp_path / "long.txt").write_text("SolidGoldMagikarp " * 100_000)
    corpus = [tmp_path / "long.txt", write_records(tmp_path / "c.jsonl", (("en", t) for t in SEEN))]
    assert tl.train(corpus, vocab_size=900, min_documents=2).count(" SolidGoldMagikarp") > 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"superwords": 20}, "from 0 to 1"),
        ({"superwords": True}, "from 0 to 1"),
        ({"superwords": 0.9}, "smaller share"),
        ({"superwords": 0.2, "model": "unigram"}, "for the model bpe"),
        ({"superwords": 0.2, "parallel": "x"}, "cannot steer"),
        ({"min_documents": 0}, "min_documents"),
        ({"min_documents": 1000}, "lower min_documents"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(SEEN, vocab_size=600, **options)
