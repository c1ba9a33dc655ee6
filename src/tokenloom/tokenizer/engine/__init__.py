"""The engine: a Spec compiled into tables, and the kernel that runs them.

A warm `load` imports this module, so whatever needs numpy or msgspec is imported on first use.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.tokenizer.engine.decoding.decoder import Decoder
from tokenloom.tokenizer.engine.host_finder import find_matches
from tokenloom.tokenizer.engine.settings import piece_cache_bytes, thread_count
from tokenloom.tokenizer.engine.table_cache import Tables

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    from tokenloom.tokenizer.engine.controls import Controls
    from tokenloom.tokenizer.engine.healing import Healer
    from tokenloom.tokenizer.engine.offsets import Encoding
    from tokenloom.tokenizer.engine.sampling import Sampling
    from tokenloom.tokenizer.engine.trimming import Trimmer
    from tokenloom.tokenizer.spec import Spec
    from tokenloom.tokenizer.spec.vocabulary import Vocabulary


def compile_tables(spec: Spec) -> dict[str, bytes | int]:
    from tokenloom.tokenizer.engine.compiling import compile_encoding
    from tokenloom.tokenizer.engine.decoding.compiling import compile_decoding

    return compile_encoding(spec) | compile_decoding(spec)


def compile_engine(spec: Spec) -> Engine:
    from tokenloom.tokenizer.spec.validation import validate

    validate(spec)
    return Engine(compile_tables(spec), spec)


class Engine:
    """What tokenloom's other packages may ask of a tokenizer, beyond what users may."""

    def __init__(self, tables: Tables, spec: Spec | None = None) -> None:
        """Without `spec`, the tables must hold it, packed."""
        if spec is not None:
            self.spec = spec
        kept = {name: v for name, v in tables.items() if name.startswith(("decode.", "spec"))}
        encoding = {name: value for name, value in tables.items() if name not in kept}
        self.kernel = _kernel.Engine(encoding, find_matches, piece_cache_bytes())
        # Copies, or a view would keep all the tables in memory a second time.
        self._tables = {name: v if isinstance(v, int) else bytes(v) for name, v in kept.items()}
        self._seam_reach = int(tables["seam_reach"])
        self.vocab_size = int(tables["vocab_size"])
        self._trims_offsets = bool(tables["trims"])
        self.split_paths = tuple(bytes(tables["split_paths"]).decode().splitlines())

    def with_piece_cache(self, most_bytes: int) -> Engine:
        """A twin that shares the tables, and has piece caches of its own within this limit."""
        twin = Engine.__new__(Engine)
        vars(twin).update(vars(self))
        twin.kernel = self.kernel.with_cache(min(most_bytes, piece_cache_bytes()))
        # They would go on using the other kernel.
        vars(twin).pop("controls", None)
        vars(twin).pop("healer", None)
        return twin

    def with_spec(self, spec: Spec) -> Engine:
        """A twin for a Spec that differs at most in its settings and its post-processor.

        The kernel still has the old post-processor, so the caller must add special tokens itself.
        """
        twin = Engine.__new__(Engine)
        vars(twin).update(vars(self), spec=spec, _trims_offsets=bool(spec.framing.trims))
        # The vocabulary is slow to make, and is the same.
        twin.vocabulary = self.vocabulary
        vars(twin).pop("trimmer", None)
        vars(twin).pop("healer", None)
        return twin

    def encode_batch(
        self,
        texts: tuple[Any, ...],
        post_process: bool,
        parse_special: bool,
        threads: int | None,
        sampling: Sampling | None = None,
    ) -> Batch:
        call = bool(post_process), bool(parse_special), thread_count(threads)
        seams = self.find_seams(texts)
        if sampling:
            # Seams shape a sample, so a text has the same ones whatever else is in its batch.
            seams = [seam for seam in seams if len(texts[seam[0]]) > _kernel.LONG_TEXT]
            ids, bounds = self.sampler.sample_many(
                texts, seams, *call, sampling.dropout, sampling.alpha, sampling.seed, sampling.first
            )
        else:
            ids, bounds = self.kernel.encode_many(texts, seams, *call)
        if seams:
            import numpy as np

            # The kernel gives each part of a cut text a bound of its own.
            bounds = np.delete(bounds, [text + n for n, (text, _, _) in enumerate(seams, 1)])
        return Batch(ids, bounds)

    def count_long(self, text: str | bytes, post_process: bool, parse_special: bool) -> int:
        seams, threads = self.find_seams((text,)), thread_count(None)
        return self.kernel.count_many((text,), seams, post_process, parse_special, threads)

    def encode_between(
        self,
        texts: Iterable[str | bytes],
        before: Sequence[int],
        after: Sequence[int],
        dtype: DTypeLike,
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Each text's own ids between `before` and `after`, in one array, and where each ends.

        `dtype` is uint16 or int32. The work is done on the calling thread.
        """
        import numpy as np

        narrow = np.dtype(dtype) == np.uint16
        encode = self.kernel.encode_uint16 if narrow else self.kernel.encode_int32
        texts = tuple(texts)
        return encode(texts, self.find_seams(texts), before, after)

    def encode_with_offsets(
        self, text: str | bytes, post_process: bool, parse_special: bool, unit: str = "char"
    ) -> Encoding:
        columns = self.kernel.encode_placed(text, bool(post_process), bool(parse_special))
        encoding = self.encoding_of(columns)
        if self._trims_offsets:
            self.trimmer.trim(encoding, text, bool(parse_special))
        if unit != "char":
            self._offsets.convert_unit(encoding.offsets, text, unit)
        return encoding

    def encode_untrimmed(self, text: str | bytes, *, parse_special: bool = False) -> Encoding:
        """Without the post-processor: no ids are added, and spans keep their white space."""
        return self.encoding_of(self.kernel.encode_placed(text, False, parse_special))

    def encoding_of(self, columns: NDArray[np.int32]) -> Encoding:
        """From the kernel's ids, offsets and word ids, which come in one array."""
        encoding: Encoding = self._offsets.Encoding(columns, self.id_to_token)
        return encoding

    def pre_tokenize(self, text: str | bytes, *, parse_special: bool = False) -> list[bytes | int]:
        """The pieces that the model is given. An added token comes as its id."""
        return self.kernel.pieces(text, parse_special)

    def find_seams(self, texts: tuple[Any, ...]) -> list[tuple[int, int, int]]:
        """Where long texts can be cut for threads to share them. See `seams`."""
        if not self._seam_reach or _kernel.longest(texts) <= _kernel.LONG_TEXT:
            return []
        from tokenloom.tokenizer.engine.seams import find_seams

        return find_seams(self.kernel, self._seam_reach, texts)

    def parts(
        self, chunks: Iterable[str], longest: int | None = None, name: str = "A document"
    ) -> Iterator[str]:
        """Parts whose own ids join into those of a text that arrives in chunks.

        With `longest`, a part that reaches about that many characters ends there, seam or no seam.
        """
        from tokenloom.tokenizer.engine.seams import cut_into_parts

        return cut_into_parts(self.kernel, self._seam_reach, chunks, longest, name)

    def id_to_token(self, token_id: SupportsIndex) -> str:
        tokens = self.vocabulary.tokens
        number = token_id.__index__() if hasattr(token_id, "__index__") else -1
        if not 0 <= number < len(tokens) or (token := tokens[number]) is None:
            raise InputError(
                f"No token has the id {token_id!r:.80}; the largest is {len(tokens) - 1}. "
                "Check that the id came from this tokenizer."
            )
        return token

    @cached_property
    def spec(self) -> Spec:
        import msgspec

        from tokenloom.tokenizer.spec import Spec

        return msgspec.msgpack.decode(bytes(self._tables["spec"]), type=Spec)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self._tables, lambda: self.spec)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        from tokenloom.tokenizer.spec.vocabulary import Vocabulary

        return Vocabulary(self.spec)

    @cached_property
    def controls(self) -> Controls:
        from tokenloom.tokenizer.engine.controls import Controls

        return Controls(self.kernel, self.spec)

    @cached_property
    def healer(self) -> Healer:
        from tokenloom.tokenizer.engine.healing import Healer

        return Healer(self.kernel, self.spec, self.controls.flags.tolist())

    @cached_property
    def sampler(self) -> _kernel.Engine:
        from tokenloom.tokenizer.engine.sampling import sampler_for

        return sampler_for(self.kernel, self.spec)

    @cached_property
    def trimmer(self) -> Trimmer:
        from tokenloom.tokenizer.engine.trimming import Trimmer

        return Trimmer(self.kernel, self.spec)

    @cached_property
    def _offsets(self) -> Any:
        """Cached, since an import statement costs as much as encoding a short text."""
        from tokenloom.tokenizer.engine import offsets

        return offsets

    def __reduce__(self) -> tuple[Any, ...]:
        """An Encoding holds its engine, and may be pickled."""
        return compile_engine, (self.spec,)


class Batch:
    """Text i has the ids `ids[bounds[i]:bounds[i + 1]]`, which `batch[i]` gives as a view."""

    __slots__ = ("bounds", "ids")

    def __init__(self, ids: NDArray[np.int32], bounds: NDArray[np.int64]) -> None:
        self.ids = ids
        self.bounds = bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: SupportsIndex) -> NDArray[np.int32]:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no text {number} in a batch of {len(self)}")
        number %= len(self)
        return self.ids[self.bounds[number] : self.bounds[number + 1]]

    def __iter__(self) -> Iterator[NDArray[np.int32]]:
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} texts, {len(self.ids)} ids>"
