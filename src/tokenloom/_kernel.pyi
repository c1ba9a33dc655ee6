from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

_Bytes = bytes | memoryview
_Tables = Mapping[str, _Bytes | int]
_HostFinder = Callable[[bytes, bytes], Sequence[tuple[int, int]]]
_Spellings = tuple[_Bytes, _Bytes]

LONG_TEXT: int

def backend() -> str: ...
def backends() -> list[str]: ...
def use_backend(name: str, /) -> None: ...
def join(strings: Iterable[str | bytes | None], /) -> tuple[bytes, bytes]: ...
def heads(strings: Iterable[str | bytes | None], /) -> bytes: ...
def to_bytes(tokens: Iterable[str | None], alphabet: str, /) -> list[bytes | None]: ...
def merge_rows(
    tokens: Iterable[str | None], pairs: Iterable[tuple[int, int]], cut: int, /
) -> tuple[bytes, bool]: ...
def counted_keys(json: _Bytes, /) -> tuple[str, ...] | None: ...
def pair_ids(
    tokens: Iterable[str | None], rows: _Bytes, /
) -> tuple[tuple[int, int], ...] | None: ...
def build_trie(keys: Iterable[str | bytes | None], /) -> bytes: ...
def build_pair_table(rows: NDArray[np.uint32], /) -> dict[str, Any]: ...
def charsmap_triggers(charsmap: bytes, /) -> bytes: ...
def derive_merges(
    tokens: Sequence[bytes], ranks: Sequence[int], by_character: bool
) -> list[tuple[int, int, int]]: ...
def last_ranks(
    tokens: Iterable[bytes | None], rows: NDArray[np.uint32], by_character: bool, /
) -> bytes: ...
def longest(texts: tuple[str | bytes, ...], /) -> int: ...
def utf8_size(text: str | bytes, /) -> int: ...
def is_utf8(text: bytes, /) -> bool: ...

JSON_ABSENT: int
JSON_NULL: int
JSON_STRING: int
JSON_INTEGER: int

def json_columns(
    block: bytes,
    fields: Sequence[tuple[str, int]],
    kept: int,
    first_line: int,
    utf8: bool,
    /,
) -> tuple[int, list[int | None], list[list[Any]]] | None: ...

_Steps = Sequence[tuple[int, int]]
_Chunk = TypeVar("_Chunk")

class ChunkRules:
    def __init__(
        self,
        sets: Sequence[Sequence[int]],
        spaces: int,
        line_ends: int,
        sure_edge: _Steps,
        levels: Sequence[_Steps],
        fenced_levels: Sequence[_Steps],
        lookahead: int,
    ) -> None: ...

class ChunkFinder(Generic[_Chunk]):
    def __init__(
        self,
        rules: ChunkRules,
        text: str,
        chunk_type: type[_Chunk],
        count_within: Callable[[str], int | None],
        is_edge: Callable[[str, int, int], bool],
        reaches: list[tuple[Callable[[int, int], tuple[int, int, NDArray[np.int32]]], int]],
        stretch: int,
        rough_tries: int,
        headings: Sequence[tuple[int, int, int]],
        fence_edges: Sequence[int],
        ends: Callable[[int, int, int], Iterable[int]] | None,
    ) -> None: ...
    def within(self, start: int, done: int, reach: int, /) -> _Chunk | None: ...
    def roughly(self, start: int, done: int, /) -> _Chunk | None: ...
    def extend(self, chunks: list[_Chunk], done: int, /) -> None: ...

class Engine:
    def __init__(self, tables: _Tables, host: _HostFinder, cache_limit: int, /) -> None: ...
    def with_cache(self, limit: int, /) -> Engine: ...
    def count(self, text: str | bytes, post_process: bool, parse_special: bool) -> int: ...
    def encode_placed(
        self, text: str | bytes, post_process: bool, parse_special: bool
    ) -> NDArray[np.int32]: ...
    def encode_around(
        self, text: str, tokens: Sequence[tuple[int, int, int]], as_text: Sequence[int] = ()
    ) -> NDArray[np.int32]: ...
    def encode_many(
        self,
        texts: tuple[str | bytes, ...],
        seams: Sequence[tuple[int, int, int]],
        post_process: bool,
        parse_special: bool,
        threads: int,
        /,
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
    def sample_many(
        self,
        texts: tuple[str | bytes, ...],
        seams: Sequence[tuple[int, int, int]],
        post_process: bool,
        parse_special: bool,
        threads: int,
        dropout: float,
        alpha: float,
        seed: int,
        first: int,
        /,
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
    def count_many(
        self,
        texts: tuple[str | bytes, ...],
        seams: Sequence[tuple[int, int, int]],
        post_process: bool,
        parse_special: bool,
        threads: int,
        /,
    ) -> int: ...
    def encode_uint16(
        self,
        texts: tuple[str | bytes, ...],
        seams: Sequence[tuple[int, int, int]],
        before: Sequence[int],
        after: Sequence[int],
        /,
    ) -> tuple[NDArray[np.uint16], NDArray[np.int64]]: ...
    def encode_int32(
        self,
        texts: tuple[str | bytes, ...],
        seams: Sequence[tuple[int, int, int]],
        before: Sequence[int],
        after: Sequence[int],
        /,
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
    def to_list(self, ids: NDArray[np.int32], /) -> list[int]: ...
    def pieces(self, text: str | bytes, parse_special: bool, /) -> list[bytes | int]: ...
    def verbatim(
        self, text: str | bytes, parse_special: bool, unknown: int, /
    ) -> list[tuple[bytes, int]]: ...
    def normalize(self, text: str, /) -> str: ...
    def cache_bytes(self) -> int: ...

class DecodeTable:
    def __init__(
        self,
        flags: _Bytes,
        rows: _Bytes,
        middle: _Spellings,
        opening: _Spellings | None,
        closing: _Spellings | None,
        byte_fallback: bool,
    ) -> None: ...
    def decode(self, ids: Any, skip_special: bool, skip_unknown: bool, /) -> str | None: ...
    def decode_bytes(self, ids: Any, skip_special: bool, skip_unknown: bool, /) -> bytes | None: ...

class WordReader:
    def __init__(self, tables: _Tables, host: _HostFinder, /) -> None: ...

class WordCounts:
    def add(
        self,
        reader: WordReader,
        texts: tuple[str, ...],
        times: Sequence[int],
        longest_word: int,
        threads: int,
        /,
    ) -> None: ...
    def absorb(self, other: WordCounts, factor: float, /) -> None: ...
    def shrink(self, budget: int, cost_per_word: int, cost_per_byte: int, /) -> int: ...
    def thin(self, budget: int, cost_per_word: int, cost_per_byte: int, /) -> None: ...
    def drop_bursts(self, documents: WordCounts, least: int, /) -> None: ...
    def cut_at_unknown(self, reader: WordReader, known: WordCounts, /) -> None: ...
    def clear(self) -> None: ...
    def characters(self) -> list[tuple[int, bool, bool, int]]: ...
    def commonest(self, most: int, /) -> list[tuple[bytes, int]]: ...
    def __len__(self) -> int: ...
    @property
    def distinct_bytes(self) -> int: ...

LONGEST_UNIGRAM_WORD: int

def find_seeds(words: WordCounts, most: int, longest: int, /) -> list[tuple[bytes, int]]: ...
def expected_counts(
    words: WordCounts, pieces: Sequence[bytes], scores: NDArray[np.float64], threads: int, /
) -> bytes: ...
def find_detours(pieces: Sequence[bytes], scores: NDArray[np.float64], /) -> bytes: ...

class BpeTrainer:
    def __init__(
        self,
        words: WordCounts,
        reader: WordReader,
        by_byte: bool,
        barred: bytes,
        vocab_size: int,
        tracks_all: bool,
        /,
    ) -> None: ...
    @property
    def tokens(self) -> int: ...
    def trust(self, ids: Sequence[int], /) -> None: ...
    def run(self, product: int, most: int, longest: int, /) -> list[tuple[int, int, int]]: ...
    def skip(self, left: int, right: int, /) -> None: ...
    def best(self) -> tuple[int, int, int] | None: ...
    def merge(self, left: int, right: int, product: int, /) -> None: ...

MINHASH_BYTES: int
MINHASH_BINS: int
MINHASH_BANDS: int

class Sketcher:
    def __init__(self, characters: NDArray[np.uint32], band_bins: int, /) -> None: ...
    def sketch(self, texts: tuple[str, ...], part: bool, /) -> NDArray[np.uint8]: ...

MEASURED_CHARACTERS: int

def measure_quality(
    texts: tuple[str, ...], traits: NDArray[np.uint16], words: dict[str, int], /
) -> NDArray[np.uint32]: ...
def passages_of(
    alphabet: NDArray[np.uint32],
    texts: tuple[str, ...],
    least_masses: list[int],
    word_weight: int,
    run_weight: int,
    least_run_mass: int,
    /,
) -> tuple[NDArray[np.uint64], NDArray[np.uint64], NDArray[np.bool_]]: ...

class PassageIndex:
    def __init__(
        self, anchors: NDArray[np.uint64], sets: tuple[NDArray[np.uint64], ...], /
    ) -> None: ...

class PassageSearch:
    def __init__(self, index: PassageIndex, alphabet: NDArray[np.uint32], /) -> None: ...
    def sets_met(self, texts: tuple[str, ...], part: bool, /) -> dict[int, list[int]]: ...

class DuplicateIndex:
    def __init__(self, similarity: float, /) -> None: ...
    def judge(
        self, signatures: NDArray[np.uint8], /
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]: ...
    def admit(self, signatures: NDArray[np.uint8], tables: NDArray[np.uint32], /) -> None: ...
    def filed(
        self, tables: NDArray[np.uint32], keys: NDArray[np.uint32], /
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

class ClueScanner:
    def __init__(
        self,
        plain: bytes,
        prefixes: tuple[str, ...],
        names: tuple[str, ...],
        cues: tuple[str, ...],
        numberings: tuple[str, ...],
        cue_reach: int,
        /,
    ) -> None: ...
    def read(self, text: str, first: int, last: int, escapes: bool, /) -> str: ...
    def scan(self, texts: tuple[str, ...], /) -> list[tuple[int, int, int, int]]: ...

def count_kinds(
    ids: NDArray[Any], bounds: NDArray[np.int64], kinds: NDArray[np.uint8], /
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint32]]: ...
def first_alike(
    text: NDArray[np.uint32], starts: NDArray[np.int64], ends: NDArray[np.int64], /
) -> NDArray[np.int64]: ...
def token_scripts(
    spellings: NDArray[np.uint8], bounds: NDArray[np.uint32], scripts: NDArray[np.uint8], /
) -> NDArray[np.uint8]: ...

class DocumentCounter:
    def __init__(self, scripts: NDArray[np.uint8], /) -> None: ...
    def add(
        self,
        ids: NDArray[np.uint16] | NDArray[np.int32],
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
        ends: bool,
        /,
    ) -> None: ...
    def totals(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
