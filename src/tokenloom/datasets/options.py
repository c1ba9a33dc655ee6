"""How a dataset's documents are ordered, split and stored."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

from tokenloom.arguments import whole_number
from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import Layout
from tokenloom.errors import InputError

SHARD_TOKENS = 500_000_000
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Writing:
    shard_tokens: int = SHARD_TOKENS
    layout: str = "megatron"
    # The seed of the documents' order.
    shuffle: int | None = None
    # The share of the documents that is held out.
    validation: float = 0.0
    # The most ids in a row of whole documents.
    pack: int | None = None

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

    @property
    def keeps_order(self) -> bool:
        """Whether the shards are the corpus's bare ids, end to end."""
        is_moved = self.shuffle is not None or self.validation or self.pack
        return not is_moved and self.layout != "parquet"

    @property
    def most_in_a_shard(self) -> int:
        return _NO_LIMIT if self.layout == "flat" else self.shard_tokens

    def stem(self, number: int, *, held_out: bool) -> str:
        """The name of a shard's files, without a suffix."""
        if self.layout == "flat":
            return "val" if held_out else "train"
        return f"{'val' if held_out else 'shard'}-{number:05}"
