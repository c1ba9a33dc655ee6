"""Folders whose rules live in a class's code: CLIP, fairseq's models, Marian, and rank files."""

import json
import pickle

import published as published_vocabularies
import pytest
import tiktoken
import tokenizers
import transformers
from formats.examples import (
    BYTE_RANKS,
    TEXTS,
    marian_files,
    scrambled,
    sentencepiece_model,
    write_json,
    write_ranks,
)
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers import AutoTokenizer

import tokenloom as tl
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec.byte_level import ALPHABET

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")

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
    assert ours.encode("a != b!") == theirs.encode("a != b!")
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
    saved = AutoTokenizer.from_pretrained(tmp_path / "saved")
    for key in {"prefix_tokens", "suffix_tokens"} & saved.init_kwargs.keys():
        setattr(saved, key, saved.init_kwargs[key])
    assert saved("the red", "猫 kite")["input_ids"] == theirs("the red", "猫 kite")["input_ids"]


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


def write_marian(folder, **options):
    for name, content in marian_files(**options).items():
        (folder / name).write_bytes(content)
    return folder


def test_marian(tmp_path):
    ours, theirs = tl.load(write_marian(tmp_path)), AutoTokenizer.from_pretrained(tmp_path)
    scraps = [*WORDS, "+", "▁", "e", "<sep>", "ki"]
    texts = [*TEXTS, ">>deu<< the Drachen<s>", *scrambled(scraps, 300)]
    assert_same_ids(ours, theirs, texts)
    ids = theirs.convert_tokens_to_ids(["▁Drachen", "s", "▁Drachen", "+", "</s>"])
    assert ours.decode(ids) == theirs.decode(ids)
    assert_survives_storing(ours, tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert saved(texts, text_target=texts) == theirs(texts, text_target=texts)
    assert saved("red", "kite") == theirs("red", "kite")


@pytest.mark.parametrize("is_apart", [False, True])
def test_marians_target_language(is_apart, tmp_path):
    ids = json.loads((write_marian(tmp_path) / "vocab.json").read_bytes())
    others = ["</s>", "<unk>", "<pad>", "e", "▁", "猫"]
    write_json(tmp_path / "target_vocab.json", {token: n for n, token in enumerate(others)})
    write_json(tmp_path / CONFIG, {"separate_vocabs": is_apart})
    ours, theirs = tl.load(tmp_path / "target.spm"), AutoTokenizer.from_pretrained(tmp_path)
    assert ours.vocab_size == len(others if is_apart else ids)
    assert [ours.encode(text) for text in TEXTS] == theirs(text_target=list(TEXTS))["input_ids"]
    assert_survives_storing(ours, tmp_path)


def test_marian_looks_a_published_models_pieces_up_after_splitting(tmp_path):
    source = published_vocabularies.path("t5-spm").read_bytes()
    write_marian(
        tmp_path, source=source, without=["▁kit", "e", "▁the", "—"], more=["{", "{{", "猫"]
    )
    ours, theirs = tl.load(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert_same_ids(ours, theirs, [*TEXTS, *scrambled([*WORDS, *"{}—e\n", "ﬁ"], 300)])
    found = ours.encode_with_offsets("the—猫 {{ {{{", add_special_tokens=False)
    assert found.tokens == ["<unk>", "<unk>", "猫", "▁", "{{", "▁", "<unk>"]
    assert found.offsets.tolist() == [[0, 3], [3, 4], [4, 5], [5, 6], [6, 8], [8, 9], [9, 12]]


def test_a_marian_piece_without_an_id_still_counts(tmp_path):
    model = ModelProto.FromString(marian_files()["source.spm"])
    before = tl.load(write_marian(tmp_path))
    next(piece for piece in model.pieces if piece.piece == "e").score = -0.5
    after = tl.load(write_marian(tmp_path, source=model.SerializeToString()))
    assert before.fingerprint != after.fingerprint
    assert tl.diff(before, after).verdict == "breaking"
    (tmp_path / "target.spm").unlink()
    assert tl.diff(after, tl.load(tmp_path)).verdict == "identical"


def test_text_spells_no_marian_control_token(tmp_path):
    ours = tl.load(write_marian(tmp_path))
    assert ours.encode("</s><pad>").count(ours.token_to_id("</s>")) == 1
    assert ours.token_to_id("<pad>") not in ours.encode("<pad>")


def test_what_is_refused_of_marian(tmp_path):
    ours = tl.load(write_marian(tmp_path))
    for name in ("out.model", "out.json", "out.gguf", "out.tiktoken"):
        with pytest.raises(UnsupportedError, match=r"Marian .* Save it as a folder"):
            tl.convert(ours, tmp_path / name)
    with pytest.raises(UnsupportedError, match="Marian tokenizer cannot be edited"):
        tl.extend(ours, terms=["heddle"])
    with pytest.raises(UnsupportedError, match="Marian"):
        ours.heal("the")
    with pytest.raises(InputError, match=r"Give the source\.spm"):
        tl.load(tmp_path / "vocab.json")
    for ids, reason in (({"<unk>": 1}, "skips the id 0"), ({"a": 0}, "unknown token '<unk>'")):
        write_json(tmp_path / "vocab.json", ids)
        with pytest.raises(UnsupportedError, match=reason):
            tl.load(tmp_path)


def test_an_spm_of_another_name_is_not_marians(tmp_path):
    path = (write_marian(tmp_path) / "source.spm").rename(tmp_path / "mine.spm")
    assert tl.load(path).encode("the kite") == SentencePieceProcessor(str(path)).encode("the kite")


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
