"""A pipeline of the tokenizers library, as it is in memory, compiled for the kernel."""

import hashlib
import json
import os
import threading
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import tokenizers
from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine import Engine, compile_tables, table_cache
from tokenloom.tokenizer.formats import tokenizer_json
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.spec import decoders, models
from tokenloom.tokenizer.spec.validation import validate

# transformers sets these anew in every call.
CALL_SETTINGS = ("truncation", "padding")

# Copies of a tokenizer, such as a server's pool of them, share one engine.
_BY_DIGEST: WeakValueDictionary[str, "Compiled"] = WeakValueDictionary()
lock = threading.RLock()


def _renew_locks() -> None:
    global lock
    lock = threading.RLock()
    for compiled in _BY_DIGEST.values():
        compiled._lock = threading.Lock()


# Another thread may hold one as a data loader forks.
os.register_at_fork(after_in_child=_renew_locks)


class Compiled:
    """All of a pipeline but its post-processor, which some models replace in every call."""

    def __init__(self, engine: Engine) -> None:
        self.tok, spec = Tokenizer(engine), engine.spec
        added = spec.added_tokens
        self.is_bpe = isinstance(spec.model, models.BPE)
        self.has_byte_fallback = decoders.ByteFallback() in (spec.decoders or ())
        self._specials = {token.id: token for token in added if token.special}
        self._is_special = np.zeros(engine.vocab_size, np.bool_)
        self._is_special[list(self._specials)] = True
        # An Encoding shows these as the text that they matched, and not by their names.
        self.spelled_by_match = frozenset(
            [spec.model.unk_id, *(t.id for t in added if t.lstrip or t.rstrip or t.normalized)]
        )
        # The program's own pipeline may have changed by the time that encodings are asked for.
        self._twin: Any = None
        self._lock = threading.Lock()

    def may_hold_special(self, texts: tuple[str, ...], threads: int | None) -> bool:
        ids = self.tok.engine.encode_batch(texts, False, True, threads).ids
        # The model itself gives some, such as the unknown token, for texts that do not spell them.
        found = map(self._specials.__getitem__, set(ids[self._is_special[ids]].tolist()))
        return any(t.normalized or any(t.content in text for text in texts) for t in found)

    def encodings(
        self,
        inputs: Any,
        post_processor: bytes,
        truncation: Any,
        padding: Any = None,
        **options: bool,
    ) -> Any:
        """From the library itself, for a call that the kernel has answered."""
        with self._lock:
            if self._twin is None:
                document = tokenizer_json.serialize(self.tok.spec)
                self._twin = tokenizers.Tokenizer.from_buffer(document)
            twin = self._twin
            twin.post_processor = _post_processor(post_processor)
            twin.no_truncation()
            twin.no_padding()
            if truncation:
                twin.enable_truncation(**truncation)
            if padding:
                twin.enable_padding(**padding)
            return twin.encode_batch(inputs, **options)


def parts_of(backend: Any) -> dict[str, msgspec.Raw]:
    """Those of its tokenizer.json."""
    try:
        return msgspec.json.decode(backend.to_str(), type=dict[str, msgspec.Raw])
    except Exception as error:  # The library has no class for its errors.
        raise UnsupportedError(f"A step of the pipeline is written in Python: {error}.") from None


def compile_backend(backend: Any) -> Compiled:
    """Raises an InputError that says what the kernel cannot reproduce."""
    left_out = (*CALL_SETTINGS, "post_processor")
    parts = {name: part for name, part in parts_of(backend).items() if name not in left_out}
    digest = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
    if (compiled := _BY_DIGEST.get(digest)) is None:
        tables = table_cache.cached(digest, lambda: _tables_of(parts))
        compiled = _BY_DIGEST[digest] = Compiled(Engine(tables))
    _require_same_tokens(backend, compiled)
    return compiled


def _tables_of(parts: dict[str, msgspec.Raw]) -> table_cache.Tables:
    validate(spec := tokenizer_json.parse(Fields(parts)))
    if isinstance(spec.model, models.BPE) and spec.model.dropout:
        raise UnsupportedError("model.dropout: BPE dropout is left to the library's own generator.")
    return compile_tables(spec) | {"spec": msgspec.msgpack.encode(spec)}


def _require_same_tokens(backend: Any, compiled: Compiled) -> None:
    """A tokenizer.json does not hold all that edits in memory can bring about."""
    spec = compiled.tok.spec
    named = sum(token is not None for token in spec.model.tokens)
    if backend.get_vocab_size(with_added_tokens=False) != named:
        raise UnsupportedError("Two tokens of the model share an id.")
    theirs = {i: token.content for i, token in backend.get_added_tokens_decoder().items()}
    if theirs != {token.id: token.content for token in spec.added_tokens}:
        raise UnsupportedError("The added tokens are not numbered after the model's.")
    truncation, splits = backend.truncation, backend.encode_special_tokens
    text = " ".join(token.content for token in spec.added_tokens)
    try:
        backend.no_truncation()
        backend.encode_special_tokens = False
        found = backend.encode(text, add_special_tokens=False)
    except Exception as error:
        raise UnsupportedError(f"The pipeline cannot encode its added tokens: {error}.") from None
    finally:
        backend.encode_special_tokens = splits
        if truncation:
            backend.enable_truncation(**truncation)
    ids = [i for i, is_text in zip(found.ids, found.attention_mask, strict=True) if is_text]
    if ids != compiled.tok.encode(text, parse_special=True):
        raise UnsupportedError("The normalizer was edited after tokens were added.")


def decoded_otherwise(backend: Any, compiled: Compiled) -> frozenset[int]:
    """The added tokens whose text differs from the library's, which garbles some."""
    rows = [[token.id] for token in compiled.tok.spec.added_tokens]
    return frozenset(
        row[0]
        for skips in (False, True)
        for row in rows
        if backend.decode(row, skips) != compiled.tok.decode(row, skip_special_tokens=skips)
    )


def with_post_processor(compiled: Compiled, state: bytes) -> Engine:
    framing = tokenizer_json.read_post_processor(Fields({"post_processor": json.loads(state)}))
    engine = compiled.tok.engine
    return engine.with_spec(structs.replace(engine.spec, framing=framing))


def _post_processor(state: bytes) -> Any:
    empty = b'{"model":{"type":"BPE","vocab":{},"merges":[]},"post_processor":%b}'
    return tokenizers.Tokenizer.from_buffer(empty % state).post_processor
