"""Batches straight from a corpus, encoded on the way."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NoReturn

from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.loading import encoding
from tokenloom.datasets.loading.collating import Arrays, Row, collate, padding_id, row_length
from tokenloom.datasets.loading.plan import BatchPlan
from tokenloom.datasets.loading.rows import windows_of_chats
from tokenloom.datasets.loading.shuffling import row_order
from tokenloom.datasets.separators import frame_for
from tokenloom.errors import InputError, TokenloomError
from tokenloom.pipeline import Corpus

if TYPE_CHECKING:
    from tokenloom.tokenizer import Tokenizer
    from tokenloom.tokenizer.engine.sampling import Sampling

BUFFER_TOKENS = 1 << 24
# A row costs about as much memory as this many ids, however short it is.
_LEAST_ROW_TOKENS = 64
_TORCH_DATA = "torch.utils.data"


class NoLengthError(TokenloomError, TypeError):
    pass


class BatchStream:
    """The batches from step `start` on, in order. Each iteration reads the corpus again."""

    def __init__(
        self,
        corpus: Corpus,
        tok: Tokenizer,
        plan: BatchPlan,
        separator: str | None,
        chats: ChatOptions,
        buffer_tokens: int,
        threads: int | None,
        sampling: Sampling | None,
    ) -> None:
        if plan.window and corpus.chat:
            raise windows_of_chats(corpus)
        if plan.shuffle_shards:
            raise InputError(
                "shuffle_shards is for datasets, and a corpus has no shards. Leave it out, and "
                "shuffle with shuffle= and buffer_tokens=."
            )
        tok = chats.applied_to(tok)
        self._corpus, self._tok, self._plan, self._chats = corpus, tok, plan, chats
        self._separators = frame_for(tok, separator, corpus)
        self._buffer_tokens, self._threads, self._sampling = buffer_tokens, threads, sampling
        # torch iterates only over its own kind, and is too slow to import for those without it.
        if torch_data := sys.modules.get(_TORCH_DATA):
            torch_data.IterableDataset.register(BatchStream)

    def __iter__(self) -> Iterator[Arrays]:
        plan = self._plan
        worker, workers = self._worker()
        pad_id = padding_id(plan.pad_id, self._separators)
        with closing(self._steps()) as steps:
            # A DataLoader asks its workers in turn, which puts the steps back in order.
            for rows in itertools.islice(steps, plan.start + worker, None, workers):
                yield collate(rows, pad_id, width=plan.window, packed=plan.boundaries)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> NoReturn:
        raise NoLengthError(
            "Batches from a corpus have no length until it is encoded. Build a dataset to get "
            "one. If a DataLoader is asking, import torch before calling batches()."
        )

    def __repr__(self) -> str:
        return f"<batches of {self._plan.batch_size:,} rows from {self._corpus}>"

    def _worker(self) -> tuple[int, int]:
        torch_data = sys.modules.get(_TORCH_DATA)
        info = torch_data.get_worker_info() if torch_data else None
        if info is None:
            return 0, 1
        if self._corpus.size is None and not self._corpus.in_memory:
            raise InputError(
                f"{self._corpus} reads a pipe, which a DataLoader's workers cannot share. "
                "Pass num_workers=0, or save it to a file."
            )
        return info.id, info.num_workers

    def _steps(self) -> Generator[Sequence[Row]]:
        plan = self._plan
        steps = total = 0
        with closing(self._rows()) as endless:
            rows = itertools.islice(endless, plan.steps and plan.steps * plan.step_rows)
            for number in itertools.count():
                if not (pool := list(itertools.islice(rows, plan.pool_rows))):
                    break
                dealt = plan.deal(pool[: plan.kept(len(pool))], number, row_length)
                steps, total = steps + len(dealt), total + len(pool)
                yield from dealt
        plan.check_steps(steps, total)

    def _rows(self) -> Generator[Row]:
        plan = self._plan
        for epoch in itertools.count(plan.epoch) if plan.steps else [plan.epoch]:
            sampling = self._sampling and self._sampling.branch(epoch)
            stream = encoding.pieces(
                self._corpus, self._tok, self._separators, self._chats, self._threads, sampling
            )
            with closing(stream):
                if plan.window:
                    rows = encoding.windows(stream, plan.window, plan.boundaries)
                else:
                    rows = ([each] for each in encoding.documents(stream, plan.max_length))
                if (first := next(rows, None)) is None:
                    raise self._corpus.empty_error()
                rows = itertools.chain([first], rows)
                yield from rows if plan.shuffle is None else self._shuffled(rows, epoch)

    def _shuffled(self, rows: Iterator[Row], epoch: int) -> Iterator[Row]:
        """A buffer at a time, so that a corpus that fits in one has its dataset's order."""
        for number in itertools.count():
            block: list[Row] = []
            size = 0
            while size < self._buffer_tokens and (row := next(rows, None)):
                block.append(row)
                size += max(row_length(row), _LEAST_ROW_TOKENS)
            if not block:
                return
            order = row_order(len(block), self._plan.shuffle, epoch, block=number)
            yield from (block[order[place]] for place in range(len(block)))
