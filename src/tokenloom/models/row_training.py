"""Trains some rows of a frozen causal model.

Nearly all the cost is the pass through the model, so each must count: the softmax is sampled,
sequences are short, and steps are preconditioned.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import TokenloomError
from tokenloom.models.language_model import torch

Tensor = torch.Tensor

SEQUENCE_TOKENS = 64
_CPU_SEQUENCES, _GPU_SEQUENCES = 4, 32
# A step's size, as a share of the spread of the old rows' numbers.
_RATE = 0.1
_WARM_UP_STEPS = 4
# The softmax takes the commonest frozen rows, the batch's own, and a sample of the others.
_COMMON_ROWS, _SAMPLED_ROWS = 1536, 512


def fast_dtype(device: torch.device) -> str:
    if device.type == "cpu":
        has = torch.cpu.get_capabilities()
        is_fast = any(has.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    else:
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if is_fast else "float32"


class RowTrainer:
    """Trains the rows `ids` of `model`. `counts` has each id's uses in the text."""

    def __init__(self, model: Any, ids: Sequence[int], counts: NDArray[np.int64]) -> None:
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
        self.inputs = _Rows(self._embedding.weight, self._ids)
        self.outputs = self.inputs if is_tied else _Rows(self._head.weight, self._ids)
        self._random = torch.Generator().manual_seed(0)
        self._steps = 0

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
        logits = torch.nn.functional.linear(hidden, rows, bias if bias is None else bias[ids].float())
        # Granite scales its logits, and Gemma 2 caps them.
        if scaling := getattr(config, "logits_scaling", None):
            logits = logits / scaling
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
        return logits


class _Rows:
    """Rows in float32, under Adam in the eigenbasis of their gradients.

    A few directions dominate hidden states, and plain Adam crawls along all the others.
    """

    def __init__(self, matrix: Tensor, ids: Tensor) -> None:
        self.values = matrix[ids].float().requires_grad_()
        self._rate = _RATE * float(matrix[:: len(matrix) // 4096 + 1].float().std())
        self._mean, self._square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self._basis = torch.eye(matrix.shape[1], device=matrix.device)
        self._covariance = torch.zeros_like(self._basis)
        self._steps = self._next_turn = 0

    @torch.no_grad()
    def step(self, share: float) -> None:
        gradient, self.values.grad = self.values.grad, None
        if gradient is None or not (norm := gradient.norm()):
            return
        gradient /= norm
        self._steps += 1
        self._covariance.lerp_(gradient.T @ gradient, 0.05)
        if self._steps >= self._next_turn:
            self._turn()
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_((gradient @ self._basis) ** 2, 0.01)
        # The floor keeps a row that has had next to no evidence from taking full steps.
        square = (self._square + 0.01 * self._square.mean(0)) / (1 - 0.99**self._steps)
        update = self._mean @ self._basis / (1 - 0.9**self._steps) / (square.sqrt() + 1e-8)
        self.values -= self._rate * share * update @ self._basis.T

    def _turn(self) -> None:
        # Apple's GPUs have no eigh.
        place = "cpu" if self._basis.device.type == "mps" else self._basis.device
        basis = torch.linalg.eigh(self._covariance.to(place))[1].to(self._basis.device)
        self._square = self._square @ (self._basis.T @ basis) ** 2
        self._basis = basis
        self._next_turn = self._steps + 1 + min(self._steps // 4, 32)
