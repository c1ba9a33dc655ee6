"""A tokenizer: its Spec, the formats that hold one, and the engine that runs it.

A warm `load` imports this module, so all that is slow to import waits for its first use.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.tokenizer.engine import Batch, Engine, compile_engine

if TYPE_CHECKING:
    from tokenloom.tokenizer.engine.decoding.decoder import Ids
    from tokenloom.tokenizer.engine.decoding.stream import DecodeStream
    from tokenloom.tokenizer.engine.healing.healed import Healed
    from tokenloom.tokenizer.engine.offsets import Encoding, Unit
    from tokenloom.tokenizer.engine.sampling import Sampling
    from tokenloom.tokenizer.spec import Spec


class Tokenizer:
    """Turns text into ids and back. It never changes, so threads and forks may share it.

    Get one from `tokenloom.load` or `tokenloom.train`.
    """

    # For tokenloom's own packages, as `spec` is.
    engine: Engine
    # The provenance in its flat form, which `history.steps` reads.
    history: dict[str, Any]
    # The kernel's `encode` looks for its engine under this name.
    _engine: _kernel.Engine

    def __init__(self, source: Spec | Engine, history: Mapping[str, Any] | None = None) -> None:
        """Compile a Spec, or share an engine. With an engine, `history` must be flat already."""
        if not isinstance(source, Engine):
            from tokenloom.tokenizer.history import flat

            source, history = compile_engine(source), flat(history or {})
        vars(self).update(engine=source, _engine=source.kernel, history=dict(history or {}))

    if TYPE_CHECKING:

        def encode(
            self,
            text: str | bytes,
            *,
            add_special_tokens: bool = True,
            parse_special: bool = False,
            dropout: float | None = None,
            seed: int | None = None,
        ) -> list[int]:
            """The text's ids. It yields a control token's id only with `parse_special`.

            With `dropout`, they are a random sample of the ways to spell it, which `seed` fixes.
            """

    else:
        encode = _kernel.encode_method

    def _encode_long(
        self,
        text: str | bytes,
        post_process: bool,
        parse_special: bool,
        dropout: float | None = None,
        seed: int | None = None,
    ) -> list[int]:
        """The kernel's `encode` hands over here, for a sample or a text that is worth cutting."""
        sampling = _sampling(dropout, seed)
        batch = self.engine.encode_batch((text,), post_process, parse_special, None, sampling)
        return self._engine.to_list(batch.ids)

    def count(
        self, text: str | bytes, *, add_special_tokens: bool = True, parse_special: bool = False
    ) -> int:
        """The length of what `encode` gives."""
        if isinstance(text, (str, bytes)) and len(text) > _kernel.LONG_TEXT:
            return self.engine.count_long(text, bool(add_special_tokens), bool(parse_special))
        return self._engine.count(text, bool(add_special_tokens), bool(parse_special))

    def encode_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        dropout: float | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Batch:
        """Every text's ids in one array, using all cores unless `threads` says otherwise."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise InputError("encode_batch takes a list of texts. For one text, use encode.")
        return self.engine.encode_batch(
            tuple(texts), add_special_tokens, parse_special, threads, _sampling(dropout, seed)
        )

    def encode_with_offsets(
        self,
        text: str | bytes,
        *,
        unit: Unit = "char",
        add_special_tokens: bool = True,
        parse_special: bool = False,
    ) -> Encoding:
        """The ids, with each token's span in `text` and the number of its word."""
        return self.engine.encode_with_offsets(text, add_special_tokens, parse_special, unit)

    def heal(
        self, text: str | bytes, *, add_special_tokens: bool = True, parse_special: bool = False
    ) -> Healed:
        """The `ids` that no continuation can change, the `rest`, and the ids `allowed` next."""
        return self.engine.healer.heal(text, bool(add_special_tokens), bool(parse_special))

    def __call__(
        self,
        texts: str | bytes | Iterable[Any],
        pairs: str | bytes | Iterable[Any] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Model inputs for one text or many: ids and masks, truncated and padded on request.

        docs/model-inputs.md lists the options, such as `padding`, `truncation`, `max_length`
        and `return_tensors`.
        """
        from tokenloom.tokenizer.engine.inputs import model_inputs
        from tokenloom.tokenizer.engine.inputs.options import from_keywords

        chosen = from_keywords(self._sides | options)
        return model_inputs(self.engine, self.encode, texts, pairs, chosen)

    def decode(
        self, ids: Ids, *, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> str:
        """The text of `ids`. One outside the vocabulary is an error, unless `skip_unknown`."""
        return self.engine.decoder.decode(ids, skip_special_tokens, skip_unknown)

    def decode_bytes(
        self, ids: Ids, *, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> bytes:
        """As `decode`, but bytes that are not UTF-8 stay as they are."""
        return self.engine.decoder.decode_bytes(ids, skip_special_tokens, skip_unknown)

    def decode_batch(
        self, rows: Iterable[Ids], *, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> list[str]:
        """The text of each row of ids, as `decode` gives it."""
        if not isinstance(rows, Iterable):
            raise InputError("decode_batch takes a list of rows of ids. For one row, use decode.")
        return [self.engine.decoder.decode(ids, skip_special_tokens, skip_unknown) for ids in rows]

    def decode_stream(
        self,
        *,
        prompt_ids: Ids = (),
        stop: str | Iterable[str] = (),
        skip_special_tokens: bool = False,
    ) -> DecodeStream:
        """A decoder that takes ids one at a time, as a model makes them after `prompt_ids`."""
        return self.engine.decoder.stream(prompt_ids, stop, skip_special_tokens)

    def token_bytes(self, token_id: SupportsIndex) -> bytes:
        """What the token contributes in the middle of a text."""
        return self.engine.decoder.token_bytes(token_id)

    def token_to_id(self, token: str) -> int | None:
        """The id of a token as the vocabulary spells it, or None if there is no such token."""
        return self.engine.vocabulary.ids.get(token)

    def id_to_token(self, token_id: SupportsIndex) -> str:
        """The token of an id, as the vocabulary spells it."""
        return self.engine.id_to_token(token_id)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder that tokenloom, tokenizers and transformers all load."""
        from tokenloom.tokenizer.formats.folder import save

        save(self.spec, self.encode, self.history, folder, overwrite)

    @property
    def vocab_size(self) -> int:
        """The largest id plus one, added tokens included."""
        return self.engine.vocab_size

    @property
    def role_ids(self) -> dict[str, int]:
        """The id of each role that it has, as in {"eos": 2, "pad": 1}."""
        return dict(self.engine.vocabulary.role_ids)

    @property
    def context_length(self) -> int | None:
        """The most tokens that its model takes, if its files say."""
        return self.spec.context_length

    @property
    def split_paths(self) -> tuple[str, ...]:
        """How each step that cuts text is run."""
        return self.engine.split_paths

    @property
    def provenance(self) -> dict[str, Any]:
        """How tokenloom trained or edited it, as tokenloom.json records. Empty for any other."""
        import copy

        from tokenloom.tokenizer.history import nested

        return nested(copy.deepcopy(self.history))

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of all that decides the ids of a text."""
        from tokenloom.tokenizer.spec.fingerprint import fingerprint

        return fingerprint(self.spec)

    @property
    def spec(self) -> Spec:
        """The plain data that defines the tokenizer."""
        return self.engine.spec

    @cached_property
    def _sides(self) -> dict[str, Any]:
        stated = self.spec.settings
        return {key: stated[key] for key in ("padding_side", "truncation_side") if stated.get(key)}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Tokenizer never changes, so {name} cannot be set.")

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack, (pack(self),)

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size} ids>"


def _sampling(dropout: float | None, seed: int | None) -> Sampling | None:
    if dropout is None and seed is None:
        return None
    from tokenloom.tokenizer.engine.sampling import Sampling

    return Sampling.of(dropout, seed)


def with_piece_cache(tok: Tokenizer, most_bytes: int) -> Tokenizer:
    """A twin that shares the tables, and has piece caches of its own within this limit."""
    return Tokenizer(tok.engine.with_piece_cache(most_bytes), tok.history)


def pack(tok: Tokenizer) -> bytes:
    """For another process of the same release, which `unpack`s it."""
    import json

    import msgspec

    # MessagePack would refuse a huge number, or a file name that is not UTF-8.
    return msgspec.msgpack.encode((tok.spec, json.dumps(tok.history)))


def unpack(packed: bytes) -> Tokenizer:
    import json

    import msgspec

    from tokenloom.tokenizer.spec import Spec

    spec, history = msgspec.msgpack.decode(packed, type=tuple[Spec, str])
    return Tokenizer(spec, json.loads(history))


def require_tokenizer(name: str, value: object) -> None:
    if isinstance(value, Tokenizer):
        return
    remedy = "Give a tokenizer from tokenloom.load"
    if isinstance(value, str | os.PathLike):
        remedy += f": if that names one, pass tokenloom.load({os.fspath(value)!r:.200})"
    raise InputError(f"{name} is {value!r:.80}, which is not a Tokenizer. {remedy}.")
