"""A tokenizer's decoding methods. Every `load` imports this, so streams are imported on use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, SupportsIndex

from tokenloom import _kernel
from tokenloom.tokenizer.engine.decoding import layout
from tokenloom.tokenizer.engine.decoding.ids import checked_id, checked_ids
from tokenloom.tokenizer.engine.table_cache import Tables

if TYPE_CHECKING:
    from tokenloom.tokenizer.engine.decoding.chain import Chain
    from tokenloom.tokenizer.engine.decoding.denormalizing import Denormalizer
    from tokenloom.tokenizer.engine.decoding.stream import DecodeStream, TextSource
    from tokenloom.tokenizer.spec import Spec

Ids = Iterable[SupportsIndex]


class Decoder:
    """Immutable. `get_spec` is called only if the tables cannot express the decoders."""

    def __init__(self, tables: Tables, get_spec: Callable[[], Spec]) -> None:
        self._tables = tables
        self._flags = layout.view(tables, layout.FLAGS)
        self._engine: _kernel.DecodeTable | Chain
        if layout.STEPWISE in tables:
            from tokenloom.tokenizer.engine.decoding import chain

            self._engine = chain.Chain(get_spec(), self._flags)
        else:
            self._engine = _open_table(tables)
        self._rules: Denormalizer | None = None
        if layout.DENORMALIZES in tables:
            from tokenloom.tokenizer.engine.decoding import denormalizing

            self._rules = denormalizing.Denormalizer(get_spec())

    def decode(self, ids: Ids, skip_special_tokens: bool, skip_unknown: bool) -> str:
        text = self._engine.decode(ids, bool(skip_special_tokens), bool(skip_unknown))
        if text is None:  # The kernel takes only lists, tuples and arrays of known ids.
            ids = checked_ids(ids, self._flags, skip_unknown)
            return self.decode(ids, skip_special_tokens, skip_unknown)
        return text if self._rules is None else self._rules.rewrite(text)

    def decode_bytes(self, ids: Ids, skip_special_tokens: bool, skip_unknown: bool) -> bytes:
        data = self._engine.decode_bytes(ids, bool(skip_special_tokens), bool(skip_unknown))
        if data is None:
            ids = checked_ids(ids, self._flags, skip_unknown)
            return self.decode_bytes(ids, skip_special_tokens, skip_unknown)
        return data if self._rules is None else self._rules.rewrite_bytes(data)

    def checked(self, ids: Ids) -> list[int]:
        """As plain integers, each of which is in the vocabulary."""
        return checked_ids(ids, self._flags, skip_unknown=False)

    def token_bytes(self, token_id: SupportsIndex) -> bytes:
        """What the token contributes in the middle of a text."""
        known = checked_id(token_id, self._flags)
        if isinstance(self._engine, _kernel.DecodeTable):
            return layout.Spellings(self._tables, layout.MIDDLE)[known]
        return self._engine.token_bytes(known)

    def all_token_bytes(self) -> tuple[memoryview, memoryview]:
        """Every id's `token_bytes` end to end, and their uint32 bounds. An unused id has none."""
        if isinstance(self._engine, _kernel.DecodeTable):
            joined, bounds = layout.spelling_views(self._tables, layout.MIDDLE)
            return joined, bounds.cast("I")
        from array import array

        tokens = [
            b"" if flags & layout.UNUSED else self.token_bytes(token_id)
            for token_id, flags in enumerate(self._flags)
        ]
        ends = array("I", accumulate(map(len, tokens), initial=0))
        return memoryview(b"".join(tokens)), memoryview(ends)

    def special_ids(self) -> list[int]:
        """Those that `skip_special_tokens` leaves out."""
        return [token_id for token_id, flags in enumerate(self._flags) if flags & layout.SPECIAL]

    def stream(
        self, prompt_ids: Ids, stop: str | Iterable[str], skip_special_tokens: bool
    ) -> DecodeStream:
        from tokenloom.tokenizer.engine.decoding.stream import DecodeStream, TableSource

        prompt = self.checked(prompt_ids)
        if skip_special_tokens:
            prompt = [i for i in prompt if not self._flags[i] & layout.SPECIAL]
        source: TextSource
        if self._rules is not None:
            source = self._rules.source(TableSource(self._tables, []), prompt)
        elif isinstance(self._engine, _kernel.DecodeTable):
            source = TableSource(self._tables, prompt)
        else:
            source = self._engine.source(prompt)
        return DecodeStream(source, self._flags, stop, skip_special_tokens)


def _open_table(tables: Tables) -> _kernel.DecodeTable:
    opening, closing = (
        layout.spelling_views(tables, key) if key in tables else None
        for key in (layout.OPENING, layout.CLOSING)
    )
    return _kernel.DecodeTable(
        layout.view(tables, layout.FLAGS),
        layout.view(tables, layout.ROWS),
        layout.spelling_views(tables, layout.MIDDLE),
        opening,
        closing,
        byte_fallback=bool(tables.get(layout.BYTE_FALLBACK)),
    )
