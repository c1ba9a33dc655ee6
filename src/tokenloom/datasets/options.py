"""How a dataset's documents are ordered, split and stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

from tokenloom.arguments import whole_number
from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import Layout
from tokenloom.datasets.mixing import Mix
from tokenloom.datasets.planning import NO_LIMIT
from tokenloom.errors import InputError

SHARD_TOKENS = 500_000_000


@dataclass(frozen=True)
class Writing:
    shard_tokens: int = SHARD_TOKENS
    layout: str = "megatron"
    # The seed of the documents' order.
    shuffle: int | None = None
    # The share of the documents that is held out.
    validation: float = 0.0
    # The most ids in a packed row.
    pack: int | None = None
    mix: Mix | None = None
    # Where an append's numbers start: those of each split's shards, and those of its sources.
    first_shards: tuple[int, ...] = (0, 0)
    first_source: int = 0

    def __post_init__(self) -> None:
        if self.layout not in get_args(Layout):
            raise InputError(
                f"layout (--layout) is {self.layout!r:.80}. Choose megatron, flat or parquet."
            )
        share: Any = self.validation
        if not isinstance(share, Real) or not 0 <= float(share) < 1:
            raise InputError(
                f"validation (--validation) is {share!r:.80}. "
                "Give a share of the documents, from 0 to below 1, such as 0.01."
            )
        most = whole_number("shard_tokens", self.shard_tokens, 1, megatron.MAX_SEQUENCE_TOKENS)
        # Plain numbers, so that equal options are recorded alike.
        plain: dict[str, Any] = {"shard_tokens": most, "validation": float(share)}
        if self.shuffle is not None:
            plain["shuffle"] = whole_number("shuffle", self.shuffle, 0, 2**64 - 1)
        if self.pack is not None:
            plain["pack"] = whole_number("pack", self.pack, 1, most)
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def recorded(self, sources: Callable[[], Sequence[str]]) -> dict[str, Any]:
        """For a manifest. `sources` gives the corpus's."""
        names = ("shard_tokens", "layout", "shuffle", "validation", "pack")
        own = {name: getattr(self, name) for name in names}
        return own | (self.mix.recorded(sources()) if self.mix else {})

    @property
    def keeps_order(self) -> bool:
        """Whether the shards are the corpus's bare ids, end to end."""
        is_moved = self.shuffle is not None or self.validation or self.pack or self.mix
        return not is_moved and self.layout != "parquet"

    @property
    def most_in_a_shard(self) -> int:
        return NO_LIMIT if self.layout == "flat" else self.shard_tokens

    def stem(self, number: int, *, held_out: bool) -> str:
        """The name of a shard's files, without a suffix."""
        if self.layout == "flat":
            return "val" if held_out else "train"
        return f"{'val' if held_out else 'shard'}-{self.first_shards[held_out] + number:05}"
