"""Each figure of docs/metrics.md, on a case small enough to be worked out by hand."""

import math

import published
import pytest
from pytest import approx
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import tokenloom as tl

PIECES = ["[UNK]", "[CLS]", "the", "cat", "##s", "un", "##happy", "sat", ".", "猫", "dog", "Dog"]


@pytest.fixture
def loaded(tmp_path):
    def load(made):
        made.save(str(tmp_path / "tokenizer.json"))
        return tl.load(tmp_path / "tokenizer.json")

    return load


@pytest.fixture
def tiny(loaded):
    """Lowercases, puts [CLS] first, and knows only PIECES."""
    made = Tokenizer(models.WordPiece({t: i for i, t in enumerate(PIECES)}, unk_token="[UNK]"))
    made.add_special_tokens(PIECES[:2])
    made.normalizer = normalizers.BertNormalizer()
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    made.decoder = decoders.WordPiece()
    return loaded(made)


def measured(texts, tok, **options):
    return tl.report(tl.Corpus.from_texts(texts), tok, **options).tokenizers[0]


def test_cost_and_words(tiny):
    # the cat ##s sat . | un ##happy ##s cat ##s | un ##happy ##s
    whole = measured(["the cats sat.", "unhappys cats", "unhappys"], tiny, price=2e6).overall
    assert (whole.documents, whole.bytes, whole.sampled_bytes, whole.tokens) == (3, 34, 34, 13)
    assert whole.bytes_per_token == approx(34 / 13)
    assert whole.price == approx(2 * (13 + 3))
    words = whole.words
    assert (words.unit, words.count) == ("word", 6)
    assert (words.tokens_per_word, words.split_share) == approx((12 / 6, 4 / 6))
    assert [(w.text, w.count, w.tokens, w.pieces) for w in words.worst] == [
        ("unhappys", 2, 3, (" un", "happy", "s")),
        ("cats", 2, 2, (" cat", "s")),
    ]


def test_where_there_are_no_spaces_a_character_is_the_unit(gpt2):
    # GPT-2 has one token for の and for の魔, and spells 猫 in three bytes.
    words = measured(["猫の魔、の a"], gpt2).overall.words
    assert (words.unit, words.count) == ("character", 4)
    assert (words.tokens_per_word, words.split_share) == approx((5 / 4, 1 / 4))


def test_loss(tiny):
    # [UNK] cat | the cat | the cat | the cat
    found = measured(["unk cat", "The cat", "the  cat", "the cat"], tiny)
    loss = found.overall.loss
    assert (loss.unknown_tokens, loss.unknown_share) == (1, 1 / 8)
    assert (loss.byte_tokens, loss.byte_share, loss.dropped_bytes) == (0, 0, 0)
    assert (loss.altered_share, loss.lost_share) == (3 / 4, 4 / 24)
    assert {c.character: c.count for c in found.lost_characters} == dict.fromkeys("unkT", 1)


def test_decomposed_hangul_is_altered_but_not_lost(bert):
    loss = measured(["모든 인간은"], bert).overall.loss
    assert (loss.unknown_tokens, loss.altered_share, loss.lost_share) == (0, 1, 0)
    assert measured(["모든 café"], bert).lost_characters[0].character == "é"
    assert measured(["모든 café"], bert).overall.loss.lost_share == 1 / 6


@pytest.mark.parametrize("form", ["nfc", "nfd"])
def test_canonical_forms_lose_nothing(form):
    texts = ["café cafe\u0301 \u212b 한글 \u1112\u1161\u11ab e ệ e\u0302\u0323"]
    tok = tl.train(tl.Corpus.from_texts(texts), vocab_size=257, normalization=[form])
    loss = measured(texts, tok).overall.loss
    assert (loss.altered_share, loss.lost_share) == (1, 0)


def test_tokens_that_are_part_of_a_character(gpt2):
    whole = measured(["a猫", "é"], gpt2).overall
    assert (whole.tokens, whole.loss.byte_tokens, whole.loss.byte_share) == (5, 3, 3 / 5)
    assert (whole.loss.altered_share, whole.loss.lost_share) == (0, 0)
    assert [(p.text, len(p.ids), p.kind) for p in whole.example.pieces] == [
        ("a", 1, "token"),
        ("猫", 3, "bytes"),
    ]


def test_byte_fallback_counts_even_for_a_whole_character(loaded):
    vocabulary = {"a": 0} | {f"<0x{byte:02X}>": byte + 1 for byte in range(256)}
    made = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    made.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    found = measured(["abé"], loaded(made))
    assert (found.overall.loss.byte_tokens, found.overall.loss.lost_share) == (3, 0)
    assert found.vocabulary.unreachable == 0


def test_bytes_without_a_token_are_dropped(loaded):
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {"q"})
    made = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    found = measured(["aqq b"], loaded(made))
    assert found.vocabulary.missing_bytes == (ord("q"),)
    assert (found.overall.loss.dropped_bytes, found.overall.loss.lost_share) == (2, 2 / 4)
    assert found.overall.example.decoded == "a b"
    assert "".join(piece.text for piece in found.overall.example.pieces) == "aqq b"


def test_lengths_include_framing(tiny):
    texts = ["cat " * count for count in range(200)]
    lengths = measured(texts, tiny, context=150).overall.lengths
    assert (lengths.p50, lengths.p90, lengths.p99, lengths.longest) == (100, 180, 198, 200)
    assert (lengths.mean, lengths.over_context_share) == (100.5, 50 / 200)
    assert measured(["cat"], tiny).overall.lengths.over_context_share is None


def test_vocabulary_use(tiny):
    found = measured(["the " * 8, "cat cat cat cat", "sat sat", ". ."], tiny, width=10)
    usage, vocabulary = found.overall.usage, found.vocabulary
    assert (usage.distinct_tokens, usage.entropy_bits) == (4, approx(1.75))
    renyi = math.log2(0.5**2.5 + 0.25**2.5 + 2 * 0.125**2.5) / -1.5
    assert usage.renyi_efficiency == approx(renyi / math.log2(12))
    # Five runs of "the", and one of "cat".
    assert usage.repeated_share == approx(4 / 6)
    assert [(r.ids, r.count) for r in vocabulary.repeats] == [((2, 2, 2, 2), 5)]
    assert (vocabulary.size, vocabulary.used, vocabulary.unused, vocabulary.rare) == (12, 4, 7, 3)
    assert vocabulary.rank_frequency == ((1, 8), (2, 4), (3, 2), (4, 2))
    assert [(e.id, e.count) for e in vocabulary.commonest] == [(2, 8), (3, 4), (7, 2), (8, 2)]
    assert [entry.id for entry in vocabulary.rare_examples] == [3, 7, 8]
    assert [entry.id for entry in vocabulary.unused_examples] == [0, 4, 5, 6, 9, 10, 11]
    assert vocabulary.embedding_parameters == 120


def test_a_token_that_lowercasing_or_merging_never_makes_is_unreachable(bert, loaded):
    vocabulary = {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "abc": 5}
    made = Tokenizer(models.BPE(vocabulary, [("a", "b"), ("b", "c"), ("a", "bc")]))
    made.decoder = decoders.Fuse()
    found = measured(["a"], loaded(made)).vocabulary
    assert (found.unreachable, [e.text for e in found.unreachable_examples]) == (1, ["abc"])
    # BERT cuts its 994 [unusedN] at the bracket, and never continues a word with punctuation.
    found = measured(["a"], bert).vocabulary
    letters = [t for t in bert.spec.model.tokens if t.removeprefix("##").isalpha() and t.isascii()]
    assert 994 < found.unreachable <= found.unused - len(letters) + 1


def test_the_control_pieces_of_a_model_file_are_set_aside():
    tok = tl.load(published.path("mistral-spm"))
    oracle = SentencePieceProcessor(str(published.path("mistral-spm")))
    vocabulary = measured(["a"], tok).vocabulary
    controls = sum(map(oracle.is_control, range(len(oracle))))
    assert (vocabulary.used, vocabulary.unused) == (1, len(oracle) - controls - 1)


def test_entries_that_look_like_personal_data(loaded):
    words = ["[UNK]", "ann@example.org", "4111111111111111", "4111111111111112", "cat"]
    made = Tokenizer(models.WordLevel({t: i for i, t in enumerate(words)}, unk_token="[UNK]"))
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    personal = measured(["ann@example.org cat"], loaded(made)).vocabulary.personal
    assert [(e.id, e.kind, e.count) for e in personal] == [(1, "email", 1), (2, "card", 0)]


def test_a_glossary(tiny):
    glossary = measured(["the"], tiny, terms=["cat", "unhappy cats", "zebra", "The"]).glossary
    assert (glossary.coverage, glossary.tokens_per_term) == (1 / 4, 7 / 4)
    assert [(term.text, term.tokens, term.intact) for term in glossary.terms] == [
        ("unhappy cats", 4, True),
        ("cat", 1, True),
        ("zebra", 1, False),
        ("The", 1, False),
    ]


def test_code(gpt2, bert, jsonl, tmp_path):
    text = "if max_size == 1:\n    x **= 2\n    y //= x"
    tokens = "if Ġmax _ size Ġ== Ġ1 : Ċ Ġ Ġ Ġ Ġx Ġ** = Ġ2 Ċ Ġ Ġ Ġ Ġy Ġ// = Ġx"
    assert " ".join(published.reference("gpt2").encode(text).tokens) == tokens
    corpus = jsonl([{"text": text, "domain": "code"}, {"text": "Prose\n  here", "domain": "news"}])
    code, flattened = (tok.code for tok in tl.report(corpus, [gpt2, bert]).tokenizers)
    assert (code.documents, code.sampled_bytes) == (1, len(text))
    assert (code.tokens_per_identifier, code.split_identifier_share) == approx((7 / 5, 1 / 5))
    assert code.split_operator_share == approx(2 / 3)
    assert (code.tokens_per_indent, code.indent_token_share) == approx((3, 6 / 23))
    assert (code.keeps_indentation, flattened.keeps_indentation) == (True, False)
    (tmp_path / "a.py").write_text(text)
    assert tl.report(tmp_path / "a.py", gpt2).tokenizers[0].code == code
    assert measured([text], gpt2).code is None


def translations(**repeats):
    return [
        {"text": "cat " * (size * times), "lang": lang, "id": f"{lang}-{size}"}
        for lang, times in repeats.items()
        for size in range(1, 11)
    ]


def test_parity(tiny, jsonl):
    corpus = jsonl([*translations(de=2, en=1, fr=5), {"text": "cat", "lang": "it"}])
    parity = tl.report(corpus, tiny).tokenizers[0].parity
    assert (parity.reference, parity.unaligned, parity.sampled) == ("en", ("it",), False)
    assert [(c.language, c.segments, c.tokens, c.ratio) for c in parity.languages] == [
        ("fr", 10, 275, 5),
        ("de", 10, 110, 2),
        ("en", 10, 55, 1),
    ]
    # The differences of all ordered pairs, over twice the count times the sum.
    assert parity.gini == approx(2 * (1 + 3 + 4) / (2 * 3 * 8))
    against_german = tl.report(corpus, tiny, reference="de").tokenizers[0].parity
    assert [cost.ratio for cost in against_german.languages] == [2.5, 1, 0.5]


def test_translations_pair_by_id_in_any_order_and_with_gaps(tiny, jsonl):
    records = [r | {"id": r["id"][3:]} for r in translations(en=1, de=3)]
    parity = tl.report(jsonl(records[:10] + records[:10:-1]), tiny).tokenizers[0].parity
    german = parity.languages[0]
    assert (german.segments, german.tokens, german.reference_tokens) == (9, 162, 54)


def test_equal_numbers_of_unrelated_documents_are_not_taken_for_translations(tiny, jsonl):
    records = translations(en=1, de=3)
    corpus = jsonl(records[:10] + records[:9:-1])
    assert tl.report(corpus, tiny).tokenizers[0].parity is None
    assert tl.report(corpus, tiny, parallel=True).tokenizers[0].parity.languages[0].ratio == 3
    with pytest.raises(tl.TokenloomError, match="same id"):
        tl.report(jsonl(records[1:]), tiny, parallel=True)
    with pytest.raises(tl.TokenloomError, match=r"'xx'.*de, en"):
        tl.report(corpus, tiny, reference="xx")
