"""What a checkpoint says of itself: config.json and the safetensors headers, but no weights."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from tokenloom.errors import InputError
from tokenloom.models.model_files import ModelFiles, find_model
from tokenloom.models.tensor_headers import Header, Tensor, read_header
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, read_json_object
from tokenloom.tokenizer.formats.locating import MODEL_CONFIG, NoTokenizerError
from tokenloom.tokenizer.loading import load_files

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
GENERATION_CONFIG = "generation_config.json"

Role = Literal["embedding", "head", "bias"]
_HEADS = (
    r"(.*\.)?(lm_head|lm_head\.decoder|predictions|predictions\.decoder|embed_out|vocab_projector"
    r"|generator_lm_head)|decoder|proj_out"
)
_NAMES: dict[Role, str] = {
    "embedding": r"(.*\.)?(embed_tokens|wte|word_embeddings|shared|embed_in|tok_embeddings"
    r"|token_embedding|backbone\.embeddings?)\.weight",
    "head": rf"({_HEADS})\.weight",
    "bias": rf"({_HEADS})\.bias|final_logits_bias",
}

# These count from just after the padding id, which so takes part of their table of positions.
POSITIONS_START_AT_PAD = ("camembert", "longformer", "mpnet", "roberta", "xlm-roberta", "xmod")


@dataclass(frozen=True)
class TokenTensor:
    """A tensor with a row, or for a bias a number, for each token id."""

    tensor: Tensor
    role: Role

    @property
    def axis(self) -> int:
        # BART keeps its bias as a matrix of one row.
        return len(self.tensor.shape) - 1 if self.role == "bias" else 0

    @property
    def rows(self) -> int:
        return self.tensor.shape[self.axis]


@dataclass(frozen=True)
class Checkpoint:
    name: str  # As the caller gave it.
    files: ModelFiles
    config: Mapping[str, Any]
    generation_config: Mapping[str, Any] | None
    index: Mapping[str, Any] | None
    headers: Mapping[str, Header]  # By file. Empty if the weights are not safetensors.

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for header in self.headers.values() for tensor in header.tensors]

    @property
    def token_tensors(self) -> list[TokenTensor]:
        """Known by their names, so an unfamiliar architecture may have others, or none."""
        return [
            TokenTensor(tensor, role)
            for tensor in self.tensors
            for role, pattern in _NAMES.items()
            if tensor.shape and re.fullmatch(pattern, tensor.name)
        ]


def open_checkpoint(model: str | os.PathLike[str], *, revision: str | None = None) -> Checkpoint:
    """`model` is a folder or a hub id. Damage in what is read raises an InputError."""
    files = find_model(model, revision)
    name = os.fspath(model)
    config = read_settings(files, MODEL_CONFIG)
    if config is None:
        raise InputError(
            f"{name} holds no {MODEL_CONFIG}. Give a folder that save_pretrained wrote."
        )
    # As in transformers, a single file wins over an index. A cache holds the one that won.
    is_sharded = files.is_here(INDEX) and not files.is_here(WEIGHTS)
    single = None if is_sharded else _header(files, WEIGHTS)
    index = None if single else read_settings(files, INDEX)
    headers = {WEIGHTS: single} if single else {} if index is None else _shards(files, index)
    return Checkpoint(name, files, config, read_settings(files, GENERATION_CONFIG), index, headers)


def own_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    try:
        return load_files(checkpoint.files.tokenizer_files())
    except NoTokenizerError as error:
        raise InputError(
            f"No tokenizer of its own was found with {checkpoint.name}, so nothing says which "
            "token each row is for. Save the tokenizer that it was trained with in its folder."
        ) from error


def read_settings(files: ModelFiles, name: str) -> dict[str, Any] | None:
    if (path := files.path(name)) is None:
        return None
    with blaming(_place(files, name)):
        return read_json_object(path)


def _header(files: ModelFiles, name: str) -> Header | None:
    try:
        with blaming(_place(files, name)):
            return read_header(name, partial(files.beginning, name))
    except FileNotFoundError:
        return None


def _shards(files: ModelFiles, index: Mapping[str, Any]) -> dict[str, Header]:
    def wrong(problem: str) -> InputError:
        return InputError(f"{_place(files, INDEX)}: {problem}. Download or save the model again.")

    homes = index.get("weight_map")
    if not isinstance(homes, dict) or not homes:
        raise wrong("it has no weight_map")
    for file in homes.values():
        if not isinstance(file, str) or not re.fullmatch(r"[^/\\\x00]+\.safetensors", file):
            raise wrong(f"{file!r:.80} is not the name of a safetensors file beside it")
    headers = {}
    for file in sorted(set(homes.values())):
        if (header := _header(files, file)) is None:
            raise wrong(f"the shard {file} is missing")
        headers[file] = header
    found = {(t.name, t.file) for header in headers.values() for t in header.tensors}
    if odd := found ^ set(homes.items()):
        tensor, file = min(odd)
        raise wrong(f"it and {file} disagree on whether {tensor!r:.120} is there")
    return headers


def _place(files: ModelFiles, name: str) -> str:
    return os.path.join(files.repository or files.folder, name)


def unusable_positions(config: Fields) -> int:
    """How many rows of the table of positions no token can have."""
    if config.get("model_type", str, "") not in POSITIONS_START_AT_PAD:
        return 0
    return int(config.get("pad_token_id", int, 1)) + 1
