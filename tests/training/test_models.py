"""What holds for every kind of model."""

import json
import random
import subprocess
import sys

import pytest
import tokenizers
from training.helpers import KINDS, SAMPLE, tokens_of, train
from transformers import AutoTokenizer

import tokenloom as tl

UNSEEN = "plum ж lo▁hi <0x41> \x04 ##a a</w>b  𝔘\t"


@pytest.mark.parametrize("kind", KINDS)
def test_the_files_are_the_same_for_any_thread_count(kind, library, tmp_path):
    saved = []
    for threads in (1, 2, 5):
        tok = train(library, vocab_size=2000, threads=threads, **KINDS[kind])
        tok.save(folder := tmp_path / str(threads))
        saved.append({file.name: file.read_bytes() for file in folder.iterdir()})
    assert saved[0] == saved[1] == saved[2]


def test_wordpiece_breaks_its_ties_the_same_way_in_any_order():
    words = ["bat", "bed", "big", "box", "bun"]
    orders = [random.Random(seed).sample(words, 5) for seed in range(6)]
    trained = [train(order, model="wordpiece", vocab_size=30) for order in orders]
    assert len({tok.fingerprint for tok in trained}) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_other_libraries_load_every_kind_and_give_our_ids(kind, library, tmp_path):
    tok = train([*library, "<0x41> ##a a</w>b " * 300], vocab_size=2000, **KINDS[kind])
    tok.save(folder := tmp_path / "saved")
    plain = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    auto = AutoTokenizer.from_pretrained(folder)
    assert tok.vocab_size == plain.get_vocab_size() == 2000
    for text in (SAMPLE, UNSEEN, library[0], library[5]):
        ids = tok.encode(text, parse_special=True)
        assert ids == plain.encode(text).ids == auto(text)["input_ids"]
        assert tok.decode(ids) == plain.decode(ids, skip_special_tokens=False)
    lossless = all(tok.decode(tok.encode(text)) == text for text in (SAMPLE, UNSEEN))
    assert (
        lossless
        == tok.provenance["trained"]["lossless"]
        == (kind in ("bpe", "char-bpe", "unigram"))
    )
    assert tl.load(folder).provenance["trained"] == tok.provenance["trained"]


def test_unigram_compresses_about_as_well_as_bpe(library):
    unseen = library[0]
    unigram, bpe = (train(library[1:], vocab_size=3000, model=m) for m in ("unigram", "bpe"))
    assert unigram.count(unseen) < 1.05 * bpe.count(unseen)


def test_byte_fallback_has_every_byte():
    tok = train(["plum plum"], model="char-bpe", vocab_size=265)
    assert tokens_of(tok, "plum ж") == ["plum", " ", "<0xD0>", "<0xB6>"]
    assert None not in [tok.token_to_id(f"<0x{byte:02X}>") for byte in range(256)]


def test_rare_characters_give_way_when_the_alphabet_does_not_fit():
    text = "".join(map(chr, range(0x4E00, 0x5200))) + " plum pear figs" * 50
    tok = train([text], model="char-bpe", vocab_size=280)
    assert tok.provenance["trained"]["characters_left_out"] > 1000
    assert tok.decode(tok.encode(text)) == text


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", [2, 5])
def test_no_token_is_longer_than_the_limit(kind, limit, library):
    tok = train(library, vocab_size=600, max_token_length=limit, **KINDS[kind])
    special = {token.content for token in tok.spec.added_tokens}
    tokens = set(map(tok.id_to_token, range(600))) - special
    if kind == "wordpiece":
        tokens = {token.removeprefix("##") for token in tokens}
    texts = [token.removesuffix("</w>") for token in tokens if not token.startswith("<0x")]
    assert max(map(len, texts)) == limit


def test_a_length_limit_of_one_allows_no_merge():
    with pytest.raises(tl.TokenloomError, match="only 257 of the 258"):
        train(["plum plum"], vocab_size=258, max_token_length=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", ["plum", " "])
def test_every_kind_says_when_it_cannot_be_filled(kind, text):
    with pytest.raises(tl.TokenloomError, match="can fill only"):
        train([text], vocab_size=1000, **KINDS[kind])


def test_normalization_roles_and_reserved_slots(library):
    tok = train(
        library,
        vocab_size=600,
        normalization=["nfkc", "lowercase"],
        special_tokens=["</s>", "<tool>"],
        roles={"bos": "<s>", "pad": "<pad>"},
        reserved=2,
    )
    names = ["</s>", "<tool>", "<s>", "<pad>", "<|reserved_0|>", "<|reserved_1|>"]
    assert list(map(tok.id_to_token, range(6))) == names
    assert (tok.spec.roles.eos, tok.spec.roles.pad) == ("</s>", "<pad>")
    assert tok.decode(tok.encode("ﬁNE")) == "<s>fine"
    assert min(tok.encode("".join(names), add_special_tokens=False)) >= 6
    assert not tok.provenance["trained"]["lossless"]


@pytest.mark.parametrize("kind", KINDS)
def test_several_sizes_come_from_one_pass(kind, library):
    held_out = tl.Corpus.from_texts(library[:2])
    once = tl.Corpus.from_texts(iter(library[2:]))
    small, large = tl.compare_sizes(once, [1500, 700], held_out=held_out, width=64, **KINDS[kind])
    assert (small.tokenizer.vocab_size, small.embedding_parameters) == (700, 700 * 64)
    alone = train(library[2:], vocab_size=1500, **KINDS[kind])
    assert large.tokenizer.fingerprint == alone.fingerprint
    tokens = sum(alone.count(text, add_special_tokens=False) for text in library[:2])
    assert large.bytes_per_token == len("".join(library[:2]).encode()) / tokens


def test_sizes_are_measured_on_documents_that_training_never_saw():
    texts = ["plum pear"] * 49 + ["xxxx"] + ["plum pear"] * 10
    (result,) = tl.compare_sizes(tl.Corpus.from_texts(texts), [264])
    assert result.bytes_per_token == 1
    with pytest.raises(tl.TokenloomError, match="held_out"):
        tl.compare_sizes(tl.Corpus.from_texts(texts[:9]), [264])


LIMITED = """
import json, sys, numpy, tokenloom as tl
rng = numpy.random.default_rng(0)
letters = (rng.integers(97, 123, 50_000, numpy.uint8).tobytes().decode() for _ in range(600))
corpus = tl.Corpus.from_texts(line + " plum" * 9 for line in letters)
tok = tl.train(corpus, vocab_size=2000, memory_mb=350, threads=int(sys.argv[1]))
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps([int(peak[0]) * 1024, tok.fingerprint, tok.count(" plum"), tok.provenance]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_memory_limit_holds_on_unique_unspaced_lines_and_says_what_went():
    runs = [
        subprocess.run([sys.executable, "-c", LIMITED, threads], capture_output=True, check=True)
        for threads in "13"
    ]
    (peak, *result), (other_peak, *other) = (json.loads(run.stdout) for run in runs)
    assert max(peak, other_peak) < 350e6
    assert result == other
    _, plum_tokens, provenance = result
    assert plum_tokens == 1
    assert 29e6 < provenance["trained"]["corpus"]["dropped"]["bytes"] < 30e6
    assert b"dropped the rarest words" in runs[0].stderr
