"""Trains some rows of a frozen causal model.

Nearly all the cost is the pass through the model, so each must count: the softmax is sampled,
sequences are short, steps are preconditioned, and tokens that start or end alike learn together.
"""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tokenloom.errors import TokenloomError

SEQUENCE_TOKENS = 64
_CPU_SEQUENCES, _GPU_SEQUENCES = 4, 32
# A step's size, as a share of the spread of the old rows' numbers.
_RATE = 0.037
_WARM_UP_STEPS = 4
# How far a group's step moves each of its rows, against the row's own step.
_GROUP_SHARE = 0.6
# The softmax takes the commonest frozen rows, the batch's own, and a sample of the others.
_COMMON_ROWS, _SAMPLED_ROWS = 1536, 512
_ANCHOR_TEXTS, _ANCHORS_A_STEP, _ANCHOR_WEIGHT = 64, 1024, 4.0
# Anchors take at most so many numbers, and this much of their own spread as noise.
_MOST_ANCHOR_NUMBERS, _ANCHOR_NOISE = 1 << 26, 0.5


def fast_dtype(device: torch.device) -> str:
    if device.type == "cpu":
        has = torch.cpu.get_capabilities()
        is_fast = any(has.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    else:
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if is_fast else "float32"


class RowTrainer:
    """Trains the rows of `tokens`, given as bytes by id. `counts` has each id's uses."""

    def __init__(self, model: Any, tokens: Mapping[int, bytes], counts: NDArray[np.int64]) -> None:
        ids, groups = list(tokens), _groups(list(tokens.values())).to(model.device)
        self._model, device = model, model.device
        self._embedding, self._head = model.get_input_embeddings(), model.get_output_embeddings()
        self.batch_size = _CPU_SEQUENCES if device.type == "cpu" else _GPU_SEQUENCES
        self._ids = torch.tensor(ids, device=device)
        size = len(self._head.weight)
        # Each id's place among the trained rows, or -1.
        self._places = torch.full((size,), -1, device=device)
        self._places[self._ids] = torch.arange(len(ids), device=device)
        self._chances = torch.full((size,), min(1.0, _SAMPLED_ROWS / size), device=device)
        uses = torch.tensor(counts, device=device)
        uses[self._ids] = -1
        self._chances[uses.argsort(descending=True, stable=True)[:_COMMON_ROWS]] = 1
        self._chances[self._ids] = 0
        is_tied = self._head.weight.data_ptr() == self._embedding.weight.data_ptr()
        self.inputs = _Rows(self._embedding.weight, self._ids, groups)
        self.outputs = self.inputs if is_tied else _Rows(self._head.weight, self._ids, groups)
        self._random = torch.Generator().manual_seed(0)
        self._steps = 0
        self._anchors: tuple[Tensor, Tensor] | None = None

    def anchor(
        self,
        opening: list[int],
        length: int,
        is_old: Callable[[list[int]], bool],
        most: int,
        deadline: float,
    ) -> None:
        """Keep the new tokens out of the text that the model knows, which the corpus may lack.

        The model writes such text itself. Its hidden states there depend on no trained row.
        A long fit would learn a few by heart, so it makes about `most`, or as many as time allows.
        """
        most = min(most, _MOST_ANCHOR_NUMBERS // self._head.weight.shape[1])
        found = []
        for _ in range(0, max(most, 1), _ANCHOR_TEXTS * length):
            found.append(self._written_states(opening, length, is_old, deadline))
            if time.monotonic() >= deadline:
                break
        hidden, totals = map(torch.cat, zip(*found, strict=True))
        if len(hidden):
            self._anchors = hidden.float(), totals

    def _written_states(
        self, opening: list[int], length: int, is_old: Callable[[list[int]], bool], deadline: float
    ) -> tuple[Tensor, Tensor]:
        """Each with the log of the sum of its old tokens' odds."""
        ids = torch.tensor([opening] * _ANCHOR_TEXTS, device=self._model.device)
        states, totals, written, cache = [], [], [], None
        # transformers is renaming this argument.
        is_renamed = "cache" in inspect.signature(self._model.forward).parameters
        name = "cache" if is_renamed else "past_key_values"
        with self._head.register_forward_pre_hook(lambda _, given: states.append(given[0][:, -1])):
            for _ in range(length):
                result = self._model(input_ids=ids, use_cache=True, **{name: cache})
                logits = result.logits[:, -1].float().index_fill_(1, self._ids, -torch.inf)
                totals.append(logits.logsumexp(1))
                sums = logits.softmax(1).cumsum(1)
                draws = torch.rand(len(ids), 1, generator=self._random).to(ids.device)
                ids = torch.searchsorted(sums, draws * sums[:, -1:])
                cache = result.get("cache", result.get("past_key_values"))
                written.append(ids)
                if time.monotonic() >= deadline:
                    break
        kept = [n for n, row in enumerate(torch.cat(written, 1).tolist()) if is_old(row)]
        hidden, total = (torch.stack(each, 1)[kept].flatten(0, 1) for each in (states, totals))
        return hidden, total

    def _anchor_loss(self, hidden: Tensor, totals: Tensor) -> Tensor:
        """The nats that old tokens lose to the new ones, near the anchors and not only at them."""
        chosen, one, other = torch.randint(
            len(hidden), (3, _ANCHORS_A_STEP), generator=self._random
        )
        near = hidden[chosen] + _ANCHOR_NOISE * (hidden[one] - hidden[other]) / 2**0.5
        new = self._logits(near, self.outputs.values, self._ids)
        return torch.nn.functional.softplus(new.logsumexp(1) - totals[chosen]).mean()

    def step(self, batch: NDArray[np.int64], left: float) -> None:
        """`batch` is padded on the right with -1. The share `left` of the training remains."""
        ids = torch.tensor(batch, device=self._model.device)
        is_real = ids[:, 1:] >= 0
        hidden, targets = self._hidden(ids[:, :-1].clamp(min=0))[is_real], ids[:, 1:][is_real]
        places, is_new = self._places[targets], self._places[targets] >= 0

        chances = self._chances.index_fill(0, targets[~is_new], 1.0)
        drawn = torch.rand(len(chances), generator=self._random).to(chances.device) < chances
        sample = drawn.nonzero()[:, 0]
        old = self._logits(hidden, self._head.weight[sample].float(), sample)
        # A sampled row stands for those that were left out.
        old = old - chances[sample].log()
        new = self._logits(hidden, self.outputs.values, self._ids)
        columns = torch.where(is_new, len(sample) + places, drawn.cumsum(0)[targets] - 1)
        loss = torch.nn.functional.cross_entropy(torch.cat([old, new], 1), columns)
        if self._anchors:
            loss = loss + _ANCHOR_WEIGHT * self._anchor_loss(*self._anchors)
        if not loss.isfinite():
            raise TokenloomError("The model's loss is not finite. Check its weights.")
        loss.backward()
        self._steps += 1
        for rows in {self.inputs, self.outputs}:
            rows.step(min(1, self._steps / _WARM_UP_STEPS) * left)

    def store(self) -> None:
        """Put the rows into the model."""
        self._embedding.weight[self._ids] = self.inputs.values.detach().to(self._model.dtype)
        self._head.weight[self._ids] = self.outputs.values.detach().to(self._model.dtype)

    def _hidden(self, ids: Tensor) -> Tensor:
        places = self._places[ids]
        # Gemma scales its rows as it looks them up.
        scale = getattr(self._embedding, "embed_scale", 1)
        rows = torch.nn.functional.embedding(places.clamp(min=0), self.inputs.values) * scale

        def with_new_rows(module: Any, given: Any, looked_up: Tensor) -> Tensor:
            return torch.where(places[..., None] >= 0, rows.to(looked_up.dtype), looked_up)

        with self._embedding.register_forward_hook(with_new_rows):
            hidden: Tensor = self._model.base_model(input_ids=ids, use_cache=False)[0]
        return hidden.float()

    def _logits(self, hidden: Tensor, rows: Tensor, ids: Tensor) -> Tensor:
        bias, config = self._head.bias, self._model.config
        logits = torch.nn.functional.linear(
            hidden, rows, bias if bias is None else bias[ids].float()
        )
        # Granite scales its logits, and Gemma 2 caps them.
        if scaling := getattr(config, "logits_scaling", None):
            logits = logits / scaling
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
        return logits


def _groups(tokens: Sequence[bytes]) -> Tensor:
    """For each way to group tokens, a row with each token's group. No two ways share a number.

    The model predicts a token by how it starts, and goes on from how it ends.
    """
    numbers: dict[tuple[int, str], int] = {}
    rows = []
    for token in tokens:
        text = token.decode(errors="surrogateescape")
        first = 1 + text.startswith(" ")
        keys = (text[:first], text[: first + 1], text[-1:], text[-2:])
        rows.append([numbers.setdefault(key, len(numbers)) for key in enumerate(keys)])
    return torch.tensor(rows).T


class _Rows:
    """Rows in float32, under Adam in the eigenbasis of their gradients.

    A few directions dominate hidden states, and plain Adam crawls along all the others.
    """

    def __init__(self, matrix: Tensor, ids: Tensor, groups: Tensor) -> None:
        self.values = matrix[ids].float().requires_grad_()
        self._rate = _RATE * float(matrix[:: len(matrix) // 4096 + 1].float().std())
        # Each group takes steps as if it were one more row.
        self._groups = groups + len(ids)
        self._mean = self.values.new_zeros(int(self._groups.max()) + 1, matrix.shape[1])
        self._square = torch.zeros_like(self._mean)
        self._basis = torch.eye(matrix.shape[1], device=matrix.device)
        self._covariance = torch.zeros_like(self._basis)
        self._steps = self._next_turn = 0

    def step(self, share: float) -> None:
        own, self.values.grad = self.values.grad, None
        if own is None or not own.any():
            return
        gradient = torch.zeros_like(self._mean)
        gradient[: len(own)] = own
        for groups in self._groups:
            gradient.index_add_(0, groups, own, alpha=_GROUP_SHARE)
        gradient /= gradient.norm()
        self._steps += 1
        self._covariance.lerp_(gradient.T @ gradient, 0.05)
        if self._steps >= self._next_turn:
            self._turn()
        self._mean.lerp_(gradient, 0.2)
        self._square.lerp_((gradient @ self._basis) ** 2, 0.01)
        # The floor keeps a row that has had next to no evidence from taking full steps.
        square = (self._square + 0.01 * self._square.mean(0)) / (1 - 0.99**self._steps)
        update = self._mean @ self._basis / (1 - 0.8**self._steps) / (square.sqrt() + 1e-8)
        moves = update[: len(own)] + _GROUP_SHARE * sum(update[groups] for groups in self._groups)
        self.values.data -= self._rate * share * moves @ self._basis.T

    def _turn(self) -> None:
        # Apple's GPUs have no eigh.
        place = "cpu" if self._basis.device.type == "mps" else self._basis.device
        basis = torch.linalg.eigh(self._covariance.to(place))[1].to(self._basis.device)
        self._square = self._square @ (self._basis.T @ basis) ** 2
        self._basis = basis
        self._next_turn = self._steps + 1 + min(self._steps // 4, 32)
