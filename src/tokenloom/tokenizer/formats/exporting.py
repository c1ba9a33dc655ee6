"""A Spec as one file of another format: exactly, or not at all."""

from base64 import b64encode
from typing import Literal, get_args

from msgspec import Struct, structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import tokenizer_json
from tokenloom.tokenizer.formats.departures import Departure
from tokenloom.tokenizer.formats.gguf import container
from tokenloom.tokenizer.formats.gguf import writing as gguf
from tokenloom.tokenizer.formats.gguf.reading import NAMED_TOKENS
from tokenloom.tokenizer.formats.ranks import merges_of, missing_byte, skipped_character
from tokenloom.tokenizer.formats.sentencepiece import writing
from tokenloom.tokenizer.formats.sentencepiece.translation import as_plain_bpe
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.patterns.dialects import to_tiktoken
from tokenloom.tokenizer.spec import (
    AddedToken,
    PostProcessor,
    Spec,
    decoders,
    models,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.byte_level import from_byte_level, to_byte_level
from tokenloom.tokenizer.spec.pattern import Pattern

Kind = Literal["tokenizer.json", "tiktoken", "sentencepiece", "gguf"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Exported(Struct, frozen=True):
    """A file's content. A rank file also needs `pattern` and `special_tokens` to be loaded."""

    data: bytes
    # In tiktoken's dialect.
    pattern: str | None = None
    special_tokens: dict[str, int] | None = None
    # What the tokenizer has and the file has no place for. None of it changes a text's own ids.
    left_out: tuple[str, ...] = ()
    # Where the format's own engine is known to give other ids.
    departures: tuple[Departure, ...] = ()

    def __repr__(self) -> str:
        """Without the megabytes of `data`, which would flood a notebook."""
        rest = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__[1:])
        return f"Exported(<{len(self.data):,} bytes>, {', '.join(rest)})"


def export(spec: Spec, kind: Kind) -> Exported:
    if kind not in KINDS:
        raise InputError(f"{kind!r:.80} is not a format to write. Choose {' or '.join(KINDS)}.")
    if isinstance(spec.model, models.Marian):
        raise UnsupportedError(
            "No single file can hold a Marian tokenizer, whose pieces and ids are kept apart. "
            "Save it as a folder."
        )
    if kind == "gguf":
        return _gguf(spec)
    left_out = {
        "framing": kind != "tokenizer.json"
        and structs.replace(spec.framing, trims=()) != PostProcessor(),
        "roles": any(structs.astuple(spec.roles)),
        "context length": spec.context_length is not None,
        "chat template": bool(spec.chat_templates),
        "settings": bool(spec.named_tokens or spec.extra_special_tokens or spec.settings),
    }
    if kind == "sentencepiece":
        exported = Exported(writing.serialize(spec), departures=writing.departures(spec))
        left_out["decoders"] = writing.leaves_out_decoders(spec)
    else:
        exported = _rank_file(spec) if kind == "tiktoken" else _tokenizer_json(spec)
    return structs.replace(exported, left_out=tuple(name for name in left_out if left_out[name]))


def _tokenizer_json(spec: Spec) -> Exported:
    if isinstance(spec.model, models.SentencePiece):
        spec = as_plain_bpe(spec, spec.model)
    return Exported(tokenizer_json.serialize(spec))


def _gguf(spec: Spec) -> Exported:
    fields, departures = gguf.metadata_of(spec)
    # llama.cpp opens no file without an architecture, even for its vocabulary alone.
    model: gguf.Values = {"general.architecture": "llama"}
    if spec.context_length is not None and spec.context_length < 2**32:
        model["llama.context_length"] = spec.context_length
    left_out = {
        "framing": not gguf.keeps_framing(spec),
        "decoders": decoders.Denormalize in map(type, spec.decoders or ()),
        "settings": bool(spec.extra_special_tokens or spec.settings)
        or any(name not in NAMED_TOKENS for name, _ in spec.named_tokens),
    }
    return Exported(
        container.header(container.packed(model | fields)),
        left_out=tuple(name for name in left_out if left_out[name]),
        departures=tuple(departures),
    )


def _rank_file(spec: Spec) -> Exported:
    model = spec.model
    if not isinstance(model, models.BPE) or model.continuing_prefix or model.end_suffix:
        raise _unsupported("it holds only byte-level BPE, without word prefixes or suffixes")
    if spec.normalizers:
        raise _unsupported(
            f"it has no place for the {type(spec.normalizers[0]).__name__} normalizer"
        )
    pattern = _only_pattern(spec)
    if (skipped := skipped_character(pattern)) is not None:
        raise _unsupported(f"tiktoken would drop {skipped!r}, which the pattern does not match")
    if spec.decoders not in (None, (decoders.ByteLevel(),)):
        raise _unsupported("it has no place for decoders other than ByteLevel")
    for token in spec.added_tokens:
        _require_plain_special(token)
    special_tokens = {token.content: token.id for token in spec.added_tokens}
    ranks = _ranks(model, set(special_tokens.values()))
    _require_same_merging(model, ranks)
    lines = [b"%b %d\n" % (b64encode(token) or b"=", rank) for token, rank in ranks.items()]
    return Exported(b"".join(lines), to_tiktoken(pattern), special_tokens)


def _only_pattern(spec: Spec) -> str:
    match spec.splitters:
        case (pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=True),):
            return published.GPT2
        case (
            pre_tokenizers.Split(Pattern(source, literal=False), behavior, invert),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ) if (behavior, invert) in (("Isolated", False), ("Isolated", True), ("Removed", True)):
            return source
    names = ", ".join(type(step).__name__ for step in spec.splitters) or "none"
    raise _unsupported(
        "tiktoken splits bytes by one pattern and adds no space, "
        f"unlike these pre-tokenizers ({names})"
    )


def _require_plain_special(token: AddedToken) -> None:
    if not token.special:
        raise _unsupported(
            f"tiktoken adds only special tokens, and {token.content!r:.80} is not one"
        )
    for flag in ("single_word", "lstrip", "rstrip"):
        if getattr(token, flag):
            raise _unsupported(f"tiktoken has no {flag}, which {token.content!r:.80} needs")


def _ranks(model: models.BPE, special_ids: set[int]) -> dict[bytes, int]:
    ranks = {}
    for number, token in enumerate(model.tokens):
        if token is not None and number not in special_ids:
            if (data := from_byte_level(token)) is None:
                raise _unsupported(f"the token {token!r:.80} does not spell bytes")
            ranks[data] = number
    if (byte := missing_byte(ranks)) is not None:
        raise _unsupported(f"tiktoken needs a token for every byte, and 0x{byte:02X} has none")
    return ranks


def _require_same_merging(model: models.BPE, ranks: dict[bytes, int]) -> None:
    """tiktoken only ever makes a token by the one merge that ends that token's own encoding.

    So the two agree on every text if the model has those merges in the same order. Its other
    merges never get a turn.
    """
    tokens = [token or "" for token in model.tokens]
    places = {pair: place for place, pair in enumerate(model.merges)}
    made = set()
    latest = -1
    for left, right in merges_of(ranks):
        token = tokens[left] + tokens[right]
        if (left, right) not in places:
            raise _unsupported(
                f"tiktoken would merge {token!r:.80} in a way that this model does not"
            )
        if places[left, right] < latest:
            raise _unsupported(f"tiktoken merges in the order of ids, which {token!r:.80} breaks")
        latest = places[left, right]
        made.add(token)
    if not model.ignore_merges:
        for token in map(to_byte_level, ranks):
            if len(token) > 1 and token not in made:
                raise _unsupported(f"tiktoken would yield {token!r:.80}, which no merge reaches")


def _unsupported(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"A rank file cannot express this tokenizer: {reason}. Write a tokenizer.json instead."
    )
