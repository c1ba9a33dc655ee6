"""Folders whose rules live in a class's code: CLIP, fairseq's models, Marian, and rank files."""

import pickle

import pytest
import tiktoken
import tokenizers
import transformers
from formats.examples import (
    BYTE_RANKS,
    TEXTS,
    scrambled,
    sentencepiece_model,
    write_json,
    write_ranks,
)
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers import AutoTokenizer

import tokenloom as tl
from tokenloom.errors import InputError
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec.byte_level import ALPHABET

CONFIG = "tokenizer_config.json"
WORDS = ["the red kite", " flies", " ", "over hills", "猫", "Z", "</s>", "<unk>", "<pad>"]


def assert_survives_storing(tok, folder):
    tok.save(folder / "saved")
    registry = tl.Registry(str(folder / "registry.db"))
    registry.publish("mine", tok)
    published_copy = tl.load("mine@1", registry=registry)
    registry.database.close()
    for copy in (tl.load(folder / "saved"), pickle.loads(pickle.dumps(tok)), published_copy):
        assert copy.spec == tok.spec


def assert_same_ids(ours, theirs, texts):
    for text in texts:
        assert ours.encode(text, parse_special=True) == theirs.encode(text), text
    assert list(ours("red", "kite")["input_ids"]) == theirs("red", "kite")["input_ids"]
    assert ours.spec.special_tokens_map == theirs.special_tokens_map
    assert ours.vocab_size == len(theirs)


def write_bpe(folder, tokens, merges):
    tokens = [*tokens, *(merge.replace(" ", "") for merge in merges)]
    write_json(folder / "vocab.json", {token: number for number, token in enumerate(tokens)})
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges]), encoding="utf-8")


_END = {"__type": "AddedToken", "content": "<|endoftext|>", "normalized": True}


@pytest.mark.parametrize(
    "config", [None, {"pad_token": "!"}, {"eos_token": _END, "pad_token": "<|endoftext|>"}]
)
def test_clip(config, tmp_path):
    tokens = [*ALPHABET, *(f"{c}</w>" for c in ALPHABET), "<|startoftext|>", "<|endoftext|>"]
    write_bpe(tmp_path, tokens, ["k i", "t e</w>", "ki te</w>", "' s</w>", "Ã ©</w>"])
    if config:
        write_json(tmp_path / CONFIG, {"tokenizer_class": "CLIPTokenizer", **config})
    ours, theirs = tl.load(tmp_path), transformers.CLIPTokenizer.from_pretrained(tmp_path)
    texts = [*TEXTS, "a<|endoftext|> b <|ENDOFTEXT|>!? </w>"]
    assert_same_ids(ours, theirs, texts)
    for ids in map(theirs.encode, texts):
        assert ours.decode(ids) == theirs.decode(ids)
    assert ours.encode("a <|endoftext|> b!?").count(theirs.eos_token_id) == 1
    assert_survives_storing(ours, tmp_path)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("XLMRoberta", {}),
        ("Camembert", {}),
        ("MBart", {"src_lang": "ro_RO"}),
        ("MBart50", {"src_lang": "sl_SI"}),
    ],
)
def test_fairseqs_numbering(family, config, tmp_path):
    (tmp_path / "sentencepiece.bpe.model").write_bytes(sentencepiece_model(model_type="unigram"))
    write_json(tmp_path / CONFIG, {"tokenizer_class": f"{family}Tokenizer", **config})
    ours, theirs = tl.load(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    # transformers converts the model, and for mBART-50 then treats lone spaces otherwise.
    words = [word for word in [*WORDS, "<mask>", "de_DE"] if word != " "]
    assert_same_ids(ours, theirs, scrambled(words, 100))
    ids = theirs.encode("the red 猫 kite")
    assert ours.decode(ids, skip_special_tokens=True) == theirs.decode(ids, True)
    assert_survives_storing(ours, tmp_path)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_nllbs_codes_come_between_the_pieces_and_the_mask(is_legacy, tmp_path):
    (path := tmp_path / "sentencepiece.bpe.model").write_bytes(
        sentencepiece_model(model_type="bpe")
    )
    plain = tl.load(path)
    config = {"tokenizer_class": "NllbTokenizer", "legacy_behaviour": is_legacy, "src_lang": None}
    write_json(tmp_path / CONFIG, config)
    with pytest.raises(InputError, match="'eng_Latn' has no token"):
        tl.load(tmp_path)
    codes = {"additional_special_tokens": ["ace_Arab", "eng_Latn"]}
    write_json(tmp_path / "special_tokens_map.json", codes)
    ours, english = tl.load(tmp_path), plain.vocab_size + 2
    ids = [number + 1 if number else 3 for number in plain.encode("the red 猫 kite")]
    assert ours.encode("the red 猫 kite") == (
        [*ids, 2, english] if is_legacy else [english, *ids, 2]
    )
    assert ours.token_to_id("<mask>") == english + 1
    assert_survives_storing(ours, tmp_path)


@pytest.fixture
def marian(tmp_path):
    def marian(more=(), without=()):
        data = sentencepiece_model(model_type="unigram")
        for name in ("source.spm", "target.spm"):
            (tmp_path / name).write_bytes(data)
        pieces = {piece.piece for piece in ModelProto.FromString(data).pieces[3:]} - set(without)
        tokens = ["</s>", "<unk>", *sorted(pieces | {"▁Drachen", ">>deu<<", "<s>", *more}), "<pad>"]
        write_json(tmp_path / "vocab.json", {token: number for number, token in enumerate(tokens)})
        write_json(tmp_path / "config.json", {"model_type": "marian"})
        return tmp_path

    return marian


@pytest.mark.filterwarnings("ignore:Recommended")
def test_marian(marian):
    ours, theirs = tl.load(folder := marian()), AutoTokenizer.from_pretrained(folder)
    texts = [*TEXTS, ">>deu<< the Drachen<s>", *scrambled(WORDS, 100)]
    assert_same_ids(ours, theirs, texts)
    ids = theirs.convert_tokens_to_ids(["▁Drachen", "s", "▁Drachen", "</s>"])
    assert ours.decode(ids) == theirs.decode(ids)
    assert tl.load(folder / "target.spm").fingerprint == ours.fingerprint
    assert_survives_storing(ours, folder)
    assert AutoTokenizer.from_pretrained(folder / "saved").encode("red") == ours.encode("red")


def test_what_marian_looks_up_after_splitting_is_refused(marian):
    with pytest.raises(InputError, match="lacks 1 of the model's pieces, such as '▁'"):
        tl.load(marian(without=["▁"]))
    with pytest.raises(InputError, match="such as '猫', which are unknown to the model"):
        tl.load(folder := marian(more=["猫"]))
    with pytest.raises(InputError, match=r"Give the source\.spm"):
        tl.load(folder / "vocab.json")


def test_superwords_need_their_pattern(tmp_path):
    write_bpe(tmp_path, ALPHABET, ["Ġ a", "Ġ b", "Ġa Ġb", "1 2"])
    write_json(tmp_path / CONFIG, {"tokenizer_class": "GPT2Tokenizer"})
    with pytest.raises(InputError, match=r"such as ' a b'.*pass pattern="):
        tl.load(tmp_path)
    pattern, steps = r"\p{N}{1,3}| +(?!\S)", tokenizers.pre_tokenizers
    files = (str(tmp_path / name) for name in ("vocab.json", "merges.txt"))
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE.from_file(*files))
    split = steps.Split(tokenizers.Regex(pattern), "isolated")
    theirs.pre_tokenizer = steps.Sequence([split, steps.ByteLevel(False, use_regex=False)])
    ours = tl.load(tmp_path, pattern=pattern)
    for text in scrambled([" a", " b", " ", "12", "1", "\n"], 100):
        assert ours.encode(text) == theirs.encode(text).ids


def test_a_later_patterns_merges_are_not_taken_for_gpt2s(tmp_path):
    write_bpe(tmp_path, ALPHABET, ["Ġ Ġ", ". Ċ"])
    with pytest.raises(InputError, match="pass pattern="):
        tl.load(tmp_path)
    assert tl.load(tmp_path, pattern="qwen2").encode(".\n") == [257]


RANKS = BYTE_RANKS | {
    token.encode()[:size]: 256 + 3 * number + size - 2
    for number, token in enumerate(["猫a", "a猫", " 好"])
    for size in (2, 3, 4)
}


def remote(module, name, **config):
    code = {"AutoTokenizer": [f"{module}.{name}", None]}
    return {"tokenizer_class": name, "auto_map": code, **config}


def test_kimi(tmp_path):
    write_ranks(tmp_path / "tiktoken.model", RANKS)
    rows = {265: {"content": "[BOS]", "special": True}, 270: {"content": "<think>"}}
    config = remote("tokenization_kimi", "TikTokenTokenizer", added_tokens_decoder=rows)
    write_json(tmp_path / CONFIG, config)
    names = {rows.get(n, {}).get("content", f"<|reserved_token_{n}|>"): n for n in range(265, 521)}
    theirs = tiktoken.Encoding(
        "kimi", pat_str=published.KIMI, mergeable_ranks=RANKS, special_tokens=names
    )
    ours = tl.load(tmp_path)
    scraps = [*"猫好aA 々\n1", "'s", "[BOS]", "<think>", "<|reserved_token_520|>"]
    for text in scrambled(scraps, 200):
        assert ours.encode(text, parse_special=True) == theirs.encode(text, allowed_special="all")
    assert ours.decode([265, 270, 520], skip_special_tokens=True) == "<think>"
    assert ours.spec.roles.bos == "[BOS]"
    assert_survives_storing(ours, tmp_path)


def test_phi3_small(tmp_path):
    write_ranks(tmp_path / "cl100k_base.tiktoken", RANKS)
    write_json(tmp_path / CONFIG, remote("tokenization_phi3_small", "Phi3SmallTokenizer"))
    ours = tl.load(tmp_path)
    text = "<|dummy_id_2|><|user|>a<|end|><|endofprompt|><|dummy_id_86|>"
    assert ours.encode(text, parse_special=True) == [100256, 100262, 97, 100266, 100276, 100351]


def test_unfamiliar_code_needs_a_pattern_and_keeps_its_configs_tokens(tmp_path):
    write_ranks(tmp_path / "tiktoken.model", RANKS)
    rows = {300: {"content": "<end>", "special": True}}
    config = remote("mine", "TikTokenTokenizer", added_tokens_decoder=rows, eos_token="<end>")
    write_json(tmp_path / CONFIG, config)
    with pytest.raises(InputError, match=r"auto_map in .* Pass pattern="):
        tl.load(tmp_path)
    ours = tl.load(tmp_path, pattern="gpt2")
    assert (ours.encode("<end>", parse_special=True), ours.spec.roles.eos) == ([300], "<end>")
    assert tl.load(tmp_path, pattern="gpt2", special_tokens={}).vocab_size == len(RANKS)
    write_json(tmp_path / CONFIG, {"added_tokens_decoder": {97: {"content": "<end>"}}})
    with pytest.raises(InputError, match="its id 97 belongs to a token of the rank file"):
        tl.load(tmp_path, pattern="gpt2")
