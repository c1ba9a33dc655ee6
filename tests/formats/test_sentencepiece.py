import published
import pytest
from formats.examples import (
    TEXTS,
    added,
    runner,
    scrambled,
    sentencepiece_model,
    spec_of,
    write_json,
)
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers import AutoTokenizer

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.formats.folder import write_folder
from tokenloom.tokenizer.spec import AddedToken, PostProcessor, Roles

PLAIN_BPE = {"model_type": "bpe", "normalization_rule_name": "identity"}
SCRAPS = [*TEXTS, *" \u2581<>x\n", "the", " red", "hills", " " * 17, "<0x41>", "<unk>", "<s>"]


@pytest.fixture
def read_model(tmp_path):
    def read_model(data, **config):
        (tmp_path / "tokenizer.model").write_bytes(data)
        if config:
            write_json(tmp_path / "tokenizer_config.json", config)
        return spec_of(tmp_path / "tokenizer.model")

    return read_model


@pytest.fixture
def saved(tmp_path):
    def saved(spec):
        (folder := tmp_path / "saved").mkdir()
        write_folder(spec, folder, samples=[], provenance={})
        assert spec_of(folder) == spec
        return folder

    return saved


def single_frame(spec):
    return [number for slot in spec.framing.single for number in slot.ids or ["text"]]


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram", "user_defined_symbols": "<sep>", "unk_surface": "?"},
        {"model_type": "bpe", "byte_fallback": True, "add_dummy_prefix": False},
        {"model_type": "bpe", "treat_whitespace_as_suffix": True, "control_symbols": "<c>"},
        {"model_type": "word", "unk_id": 3, "pad_id": 0, "unk_piece": "[UNK]"},
        {"model_type": "char", "remove_extra_whitespaces": False},
    ],
)
def test_a_saved_model_behaves_as_the_original(options, read_model, saved):
    data = sentencepiece_model(**options)
    spec = read_model(data)
    assert (spec.added_tokens, spec.framing, spec.roles) == ((), PostProcessor(), Roles())
    original = SentencePieceProcessor(model_proto=data)
    assert (spec.model.algorithm, spec.model.unk_id) == (options["model_type"], original.unk_id())
    copy = SentencePieceProcessor(model_file=str(saved(spec) / "tokenizer.model"))
    assert (copy.bos_id(), copy.pad_id()) == (original.bos_id(), original.pad_id())
    for text in scrambled([*SCRAPS, "<sep>", "<c>"], 100):
        assert copy.encode(text) == (ids := original.encode(text))
        assert copy.decode(ids) == original.decode(ids)


@pytest.mark.parametrize(
    ("config", "frame"),
    [
        ({"model_max_length": 8}, ["text"]),
        ({"tokenizer_class": "LlamaTokenizerFast"}, [1, "text"]),
        ({"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}, ["text"]),
        ({"add_bos_token": True, "add_eos_token": True}, [1, "text", 2]),
        (
            {"tokenizer_class": "DebertaV2Tokenizer", "cls_token": "</s>", "sep_token": "<s>"},
            [2, "text", 1],
        ),
    ],
)
def test_the_config_gives_the_framing_which_transformers_gets_too(config, frame, read_model, saved):
    data = sentencepiece_model(model_type="unigram")
    spec = read_model(data, **config)
    assert single_frame(spec) == frame
    assert spec.added_tokens == ()
    theirs = AutoTokenizer.from_pretrained(saved(spec))
    assert (theirs.bos_token, theirs.eos_token, theirs.unk_token) == ("<s>", "</s>", "<unk>")
    for text in TEXTS:
        ids = SentencePieceProcessor(model_proto=data).encode(text)
        assert theirs.encode(text) == [n for at in frame for n in (ids if at == "text" else [at])]


def test_the_config_adds_tokens_after_the_pieces(read_model, saved):
    data = sentencepiece_model(model_type="unigram")
    size = len(SentencePieceProcessor(model_proto=data))
    rows = {1: added(1, "<s>", special=True), size: added(size, "zorb")}
    spec = read_model(data, added_tokens_decoder=rows, pad_token="<pad>")
    assert spec.added_tokens == (AddedToken(size, "zorb"), AddedToken(size + 1, "<pad>", True))
    theirs = AutoTokenizer.from_pretrained(saved(spec))
    assert (theirs.encode("zorb"), theirs.pad_token_id) == ([size], size + 1)


def test_t5_gets_the_sentinels_and_framing_of_its_tokenizer_json(read_model):
    spec = read_model(published.path("t5-spm").read_bytes(), tokenizer_class="T5Tokenizer")
    reference = spec_of(published.path("t5"))
    assert spec.added_tokens == reference.added_tokens[3:]
    assert single_frame(spec) == single_frame(reference)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tokenizer_class": "M2M100Tokenizer"}, "M2M100Tokenizer has rules of its own"),
        ({"added_tokens_decoder": {0: {"content": "<s>"}}}, "the vocabulary gives it 1"),
        ({"added_tokens_decoder": {9: {"content": "<new>"}}}, "its id 9 belongs to"),
        ({"add_bos_token": True, "bos_token": None}, "bos_token"),
        ({"do_lower_case": True}, "do_lower_case"),
    ],
)
def test_a_config_that_would_change_ids_is_refused(config, message, read_model):
    with pytest.raises(InputError, match=message):
        read_model(sentencepiece_model(model_type="unigram"), **config)


def test_a_model_cut_short_is_refused(read_model):
    data = sentencepiece_model(**PLAIN_BPE)
    for size in range(4, len(data)):
        with pytest.raises(InputError, match="cut short"):
            read_model(data[:size])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.pieces.add(piece=model.pieces[9].piece), "listed twice"),
        (lambda model: model.pieces.add(piece=""), "the piece is empty"),
        (lambda model: model.pieces.add(piece="zz", score=float("nan")), "not a finite number"),
        (lambda model: model.pieces.pop(0), "0 unknown pieces"),
        (lambda model: setattr(model.trainer_spec, "byte_fallback", True), "byte_fallback"),
        (lambda model: setattr(model.normalizer_spec, "precompiled_charsmap", b"x"), "charsmap"),
        (lambda model: setattr(model.denormalizer_spec, "precompiled_charsmap", b"x"), "denorm"),
    ],
)
def test_an_inconsistent_model_names_the_field(damage, message, read_model):
    model = ModelProto.FromString(sentencepiece_model(**PLAIN_BPE))
    damage(model)
    with pytest.raises(InputError, match=message):
        read_model(model.SerializeToString())


@pytest.mark.parametrize(
    "options",
    [
        None,
        {},
        {"byte_fallback": True, "remove_extra_whitespaces": False},
        {"byte_fallback": True, "add_dummy_prefix": False, "user_defined_symbols": "[a],[a]+,he"},
    ],
)
def test_bpe_as_tokenizer_json_gives_sentencepieces_ids(options, read_model):
    if options is None:
        data = published.path("mistral-spm").read_bytes()
    else:
        data = sentencepiece_model(**PLAIN_BPE, **options)
    ours, reference = runner(read_model(data)), SentencePieceProcessor(model_proto=data)
    ours.encode_special_tokens = True
    scraps = [*SCRAPS, "[REFERENCE_DOC_1]", "[INST]", "[a]", "+"]
    for text in [*scrambled(scraps, 1500), *(" " * count for count in range(70))]:
        assert ours.encode(text).ids == reference.encode(text), text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model_type": "unigram"}, "breaks ties differently"),
        ({"model_type": "bpe"}, "character map"),
        ({**PLAIN_BPE, "treat_whitespace_as_suffix": True}, "leading U\\+2581"),
    ],
)
def test_what_tokenizer_json_cannot_express_is_refused(options, reason, read_model):
    with pytest.raises(UnsupportedError, match=reason):
        export(read_model(sentencepiece_model(**options)), "tokenizer.json")


def test_tied_scores_are_not_turned_into_an_order(read_model):
    model = ModelProto.FromString(sentencepiece_model(**PLAIN_BPE))
    model.pieces[4].score = model.pieces[5].score
    with pytest.raises(UnsupportedError, match="tie in score"):
        export(read_model(model.SerializeToString()), "tokenizer.json")


def test_a_role_cannot_name_a_piece_that_the_config_renames(read_model, saved):
    data = sentencepiece_model(**PLAIN_BPE)
    renaming = {"added_tokens_decoder": {"1": {"content": "<go>"}}, "add_bos_token": True}
    spec = read_model(data, **renaming, bos_token="<go>")
    assert single_frame(spec) == [1, "text"]
    saved(spec)
    with pytest.raises(InputError, match="'<s>': its id 1 belongs to the added token '<go>'"):
        read_model(data, **renaming, bos_token="<s>")


def test_t5s_sentinels_are_all_added_or_else_refused(tmp_path):
    (tmp_path / "spiece.model").write_bytes(sentencepiece_model(**PLAIN_BPE))

    def read_with(count):
        config = {"tokenizer_class": "T5Tokenizer", "extra_ids": count}
        write_json(tmp_path / "tokenizer_config.json", config)
        return spec_of(tmp_path)

    spec = read_with(10_000)
    first = len(spec.model.tokens)
    assert AddedToken(first, "<extra_id_9999>", special=True) in spec.added_tokens
    with pytest.raises(UnsupportedError, match=r"extra_ids in .*: 10001 is over 10,000"):
        read_with(10_001)
