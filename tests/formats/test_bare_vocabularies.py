"""vocab.txt, and vocab.json with merges.txt, against the classes that transformers runs them in."""

import published
import pytest
import transformers
from formats.examples import TEXTS, byte_level, runner, spec_of, write_json

import tokenloom as tl
from tokenloom.errors import InputError
from tokenloom.tokenizer.spec.fingerprint import fingerprint


def assert_same_as_transformers(folder, class_name):
    spec = spec_of(folder)
    ours, theirs = runner(spec), getattr(transformers, class_name).from_pretrained(folder)
    for text in [*TEXTS, "a [MASK] <mask> <|endoftext|> Zorb"]:
        assert ours.encode(text, "b").ids == theirs([text], ["b"])["input_ids"][0]
    for role in ("eos", "unk", "cls", "sep", "mask"):
        assert getattr(spec.roles, role) == getattr(theirs, f"{role}_token")


@pytest.mark.parametrize(
    "config",
    [
        {"do_lower_case": True},
        {"do_lower_case": False},
        {"do_lower_case": True, "strip_accents": False, "tokenize_chinese_chars": False},
        {"do_lower_case": False, "strip_accents": True, "mask_token": "<mask>"},
        {"do_lower_case": True, "added_tokens_decoder": {"28996": {"content": "zorb"}}},
    ],
)
def test_vocab_txt_follows_the_options_in_its_config(config, tmp_path):
    published.reference("bert-cased").model.save(str(tmp_path))
    write_json(tmp_path / "tokenizer_config.json", config)
    assert_same_as_transformers(tmp_path, "BertTokenizer")


@pytest.mark.parametrize(
    ("name", "class_name", "config"),
    [
        ("gpt2", "GPT2Tokenizer", {"add_prefix_space": True, "add_bos_token": True}),
        ("gpt2", "Qwen2Tokenizer", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("roberta", "RobertaTokenizer", {"model_max_length": 512}),
    ],
)
def test_vocab_json_follows_its_class(name, class_name, config, tmp_path):
    published.reference(name).model.save(str(tmp_path))
    write_json(tmp_path / "tokenizer_config.json", config)
    assert_same_as_transformers(tmp_path, class_name)


@pytest.mark.parametrize("name", ["bert", "gpt2"])
@pytest.mark.parametrize("end", [b"\r\n", b" \r"])
def test_resaved_bare_files_have_the_fingerprint_of_the_tokenizer_json(name, end, tmp_path):
    published.reference(name).model.save(str(tmp_path), "saved")
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", end) + end)
    assert fingerprint(spec_of(tmp_path)) == fingerprint(spec_of(published.path(name)))


@pytest.mark.parametrize(("name", "lowercase"), [("bert", True), ("bert-cased", False)])
def test_a_lone_vocab_txt_shows_its_own_case(name, lowercase, tmp_path):
    published.reference(name).model.save(str(tmp_path))
    ours = tl.load(tmp_path / "vocab.txt")
    assert ours.spec.normalizers[0].lowercase == lowercase
    for text in TEXTS:
        assert ours.encode(text, parse_special=True) == published.reference(name).encode(text).ids


@pytest.mark.parametrize("name", ["tokenizer_config.json", "config.json"])
def test_a_cased_vocabulary_that_transformers_would_lowercase_is_refused(name, tmp_path):
    published.reference("bert-cased").model.save(str(tmp_path))
    write_json(tmp_path / name, {"model_type": "bert"})
    with pytest.raises(InputError, match="cased, but no config sets do_lower_case"):
        tl.load(tmp_path)


def test_merges_that_end_too_soon_are_refused(tmp_path):
    published.reference("gpt2").model.save(str(tmp_path))
    merges = tmp_path / "merges.txt"
    merges.write_bytes(b"".join(merges.read_bytes().splitlines(keepends=True)[:-20]))
    with pytest.raises(InputError, match=r"merges\.txt has no merges for 20 tokens"):
        spec_of(tmp_path)


def test_each_fault_of_vocab_json_and_merges_is_named(tmp_path):
    vocab = write_json(tmp_path / "vocab.json", byte_level()["model"]["vocab"])
    with pytest.raises(InputError, match=r"Put merges\.txt in the same folder"):
        spec_of(vocab)
    (tmp_path / "merges.txt").write_text("#version: 0.2\na b\nab\n")
    with pytest.raises(InputError, match=r"merges\.txt: line 3"):
        spec_of(vocab)
    with pytest.raises(InputError, match=r"Give the vocab\.json"):
        spec_of(tmp_path / "merges.txt")
    with pytest.raises(InputError, match="the token 'ab': its id"):
        spec_of(write_json(vocab, byte_level()["model"]["vocab"] | {"ab": None}))
    with pytest.raises(InputError, match="not byte-level"):
        spec_of(write_json(vocab, {"model": 0, "a</w>": 1}))
    write_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer"})
    with pytest.raises(InputError, match="not byte-level in CLIP's way"):
        spec_of(vocab)


def test_a_vocab_txt_whose_config_has_no_unknown_token_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\na\n")
    write_json(tmp_path / "tokenizer_config.json", {"unk_token": None})
    with pytest.raises(InputError, match=r"unk_token in .*config\.json: a vocab\.txt needs one"):
        spec_of(tmp_path)
