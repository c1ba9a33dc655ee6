"""`resize`: a model's checkpoint, written again for another tokenizer."""

import json
import logging
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from tokenloom.arguments import is_whole
from tokenloom.errors import InputError, TokenloomError, UnsupportedError
from tokenloom.io import Location, Output
from tokenloom.io.records import TOKENIZER_CLAIMS, list_files
from tokenloom.io.work_folder import staged
from tokenloom.models.checkpoints import (
    GENERATION_CONFIG,
    INDEX,
    POSITIONS_START_AT_PAD,
    WEIGHTS,
    Checkpoint,
    Role,
    open_checkpoint,
    own_tokenizer,
)
from tokenloom.models.embedding_rows import (
    PREDICTING,
    READING,
    STORED_AS,
    Numbers,
    OldRows,
    Origin,
    blocks,
    edits_since,
    row_origins,
)
from tokenloom.models.fitting import MINUTES, Fit, Fitting
from tokenloom.models.matching import restated_roles, role_moves
from tokenloom.models.model_files import ModelFiles
from tokenloom.models.new_rows import NewRows, new_rows_of, with_new_rows
from tokenloom.models.tensor_headers import Tensor, header_bytes
from tokenloom.pipeline import CorpusLike, Progress, as_corpus
from tokenloom.tokenizer import Tokenizer, require_tokenizer
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, read_json
from tokenloom.tokenizer.formats.locating import (
    MAIN_NAMES,
    MARIAN_PARTNERS,
    MERGES_ENDINGS,
    MODEL_CONFIG,
    RECORD,
    SETTINGS_NAMES,
)
from tokenloom.tokenizer.formats.renumbering import renumbered
from tokenloom.tokenizer.spec.validation import invalid

_TOKENIZER_FILES = (*MAIN_NAMES, *MARIAN_PARTNERS, *MERGES_ENDINGS, *SETTINGS_NAMES, RECORD)
# What a loader might prefer to the new files, or mix with them.
_CLAIMS = (*TOKENIZER_CLAIMS, *_TOKENIZER_FILES, GENERATION_CONFIG, INDEX, "model*.safetensors")

# The tests resize a model of each type, and compare its outputs in transformers.
_DECODERS = (
    *("bloom", "falcon", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_bigcode", "gpt_neo"),
    *("gpt_neox", "gptj", "granite", "llama", "mistral", "mixtral", "olmo", "olmo2", "opt"),
    *("phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "starcoder2"),
)
MODEL_TYPES = (
    *_DECODERS,
    *("albert", "bert", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet"),
    *("roberta", "xlm-roberta"),
    *("bart", "mt5", "t5"),
)
_OTHER_WAY = "Resize it with transformers' resize_token_embeddings instead."

_MODULES = "modules.json"
POOLING_SETTINGS = (_MODULES, "sentence_bert_config.json", "config_sentence_transformers.json")
# What an earlier model's modules may have left, in folders such as 1_Pooling.
MODULE_FILES = ("[0-9]_*/config.json", "[0-9]_*/model.safetensors", "[0-9]_*/pytorch_model.bin")


_log = logging.getLogger("tokenloom")


@dataclass(frozen=True)
class Resized:
    """`left_out` names what else a local model's folder holds, which was not copied."""

    rows_before: int
    rows_after: int
    new_rows: int
    tensors: tuple[str, ...]
    left_out: tuple[str, ...]
    untrained_rows: int
    fit: Fit | None


def resize(
    model: str | os.PathLike[str],
    tok: Tokenizer,
    out: str | os.PathLike[str],
    *,
    fit: CorpusLike | None = None,
    fit_minutes: float | None = None,
    device: str | None = None,
    model_revision: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Resized:
    """Write `model`, a folder or a hub id, to `out` with a row for each token of `tok`.

    Old rows are copied bit for bit, and a new row starts as a mean of its old pieces' rows. The
    model then needs training: `fit` is a corpus on which torch trains the new rows alone, for up
    to `fit_minutes` (10 by default).
    """
    require_tokenizer("tok", tok)
    minutes = _minutes(fit, fit_minutes, device)
    checkpoint = open_checkpoint(model, revision=model_revision)
    _require_apart(out, checkpoint)
    rows = understood_rows(checkpoint)
    own = own_tokenizer(checkpoint)
    origins = row_origins(tok, own, rows, checkpoint)
    earlier = new_rows_of(checkpoint)
    inherited = earlier.untrained_ids(rows)
    untrained = {
        new for new, old in enumerate(origins) if not isinstance(old, int) or old in inherited
    }
    if tok.fingerprint == own.fingerprint and (fit is None or not untrained):
        raise InputError(
            f"This is already the tokenizer of {checkpoint.name}, so there is nothing to resize. "
            "Give the new one."
        )
    stranger = tok if edits_since(own, tok) is None else None
    resized = {
        one.tensor: replace(one.tensor, shape=_with(one.tensor.shape, one.axis, len(origins)))
        for one in checkpoint.token_tensors
    }
    try:
        settings = renumbered_configs(checkpoint, own, origins, rows, stranger)
        if checkpoint.index is not None:
            settings[INDEX] = _updated_index(checkpoint, checkpoint.index, resized)
        texts = {name: json.dumps(content, indent=2) + "\n" for name, content in settings.items()}
    except RecursionError:
        raise InputError(
            f"A config of {checkpoint.name} is nested too deeply. Download or save the model again."
        ) from None
    fitting = fitted = None
    if fit is not None:
        _require_fittable(checkpoint, untrained)
        corpus = as_corpus(fit).apart_from(out)
        fitting = Fitting(checkpoint, own, tok, untrained, corpus, minutes, device, progress)
    by_role: dict[Role, Sequence[Origin]] = {"embedding": origins, "head": origins, "bias": origins}
    if checkpoint.config["model_type"] in _DECODERS and _has_own_head(checkpoint):
        head = row_origins(tok, own, rows, checkpoint, PREDICTING)
        embedding = row_origins(tok, own, rows, checkpoint, READING)
        by_role = {"embedding": embedding, "head": head, "bias": head}
    weights = _Weights(checkpoint, resized, by_role, min(rows, own.vocab_size))
    copied = pooling_files(checkpoint.files)
    claims = _CLAIMS + POOLING_SETTINGS
    with staged(Output(out, overwrite=overwrite, claims=claims, replaces=MODULE_FILES)) as folder:
        tok.save(folder)
        for name, path in copied.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        for name, text in texts.items():
            (folder / name).write_text(text)
        weights.write(folder, earlier.with_untrained(untrained), {})
        if fitting and (fitted := fitting.run(open_checkpoint(folder))).trained:
            untrained -= fitted.trained
            record = earlier.after_fit(fitted.fit.original, fitted.fit.after)
            weights.write(folder, record.with_untrained(untrained), fitted.rows)
        list_files(Location(folder), checksums=True)
        written = {*os.listdir(folder), *_TOKENIZER_FILES}
    if stranger and own.spec.chat_templates and own.spec.chat_templates != tok.spec.chat_templates:
        _log.warning(
            "The new tokenizer lacks the chat template that %s was trained on.", checkpoint.name
        )
    present = () if checkpoint.files.repository else os.listdir(checkpoint.files.folder)
    return Resized(
        rows_before=rows,
        rows_after=len(origins),
        new_rows=sum(not isinstance(origin, int) for origin in origins),
        tensors=tuple(tensor.name for tensor in resized),
        left_out=tuple(sorted(n for n in present if n not in written and not n.startswith("."))),
        untrained_rows=len(untrained),
        fit=fitted.fit if fitted else None,
    )


def _minutes(fit: object, minutes: object, device: object) -> float:
    for name, value in (("fit_minutes (--fit-minutes)", minutes), ("device (--device)", device)):
        if fit is None and value is not None:
            raise InputError(f"{name} applies only with fit (--fit). Give a corpus to fit on.")
    if minutes is None:
        return MINUTES
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not minutes > 0:
        raise InputError(f"fit_minutes (--fit-minutes) is {minutes!r:.80}. Give a number above 0.")
    return minutes


def _require_fittable(checkpoint: Checkpoint, untrained: set[int]) -> None:
    if (kind := checkpoint.config["model_type"]) not in _DECODERS:
        raise UnsupportedError(
            f"fit (--fit) trains only causal language models, and {checkpoint.name} is of the "
            f"type {kind}. Leave it out, and train the resized model on its own task."
        )
    if not untrained:
        raise InputError("The tokenizer has no new tokens to fit. Leave fit (--fit) out.")


def _require_apart(out: str | os.PathLike[str], checkpoint: Checkpoint) -> None:
    if not isinstance(out, str | os.PathLike) or not os.fspath(out):
        raise InputError(f"{out!r:.80} names no folder. Say where to write the model.")
    if Location(out).is_remote:
        raise InputError(f"{out} is a URL. Write the model to a local folder, and upload it.")
    source = Path(checkpoint.files.folder)
    target = Path(Location(out).resolved().address)
    inside = any(os.path.exists(p) and p.samefile(source) for p in (target, *target.parents))
    # The model's files may be links, as in the hub's cache, to files that the output replaces.
    if inside or _files_in(source) & _files_in(target):
        raise InputError(
            f"{out} is in the folder of {checkpoint.name} or shares files with it, and resize "
            "never changes its source. Choose another folder."
        )


def _files_in(folder: Path) -> set[tuple[int, int]]:
    found = (os.stat(path) for path in folder.glob("*") if os.path.isfile(path))
    return {(status.st_dev, status.st_ino) for status in found}


def _with(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _updated_index(
    checkpoint: Checkpoint, index: Mapping[str, Any], resized: Mapping[Tensor, Tensor]
) -> dict[str, Any]:
    stated = index.get("metadata")
    metadata = dict(stated) if isinstance(stated, dict) else {}
    metadata["total_size"] = sum(resized.get(t, t).size for t in checkpoint.tensors)
    if isinstance(metadata.get("total_parameters"), int):
        growth = (math.prod(new.shape) - math.prod(old.shape) for old, new in resized.items())
        metadata["total_parameters"] += sum(growth)
    return {**index, "metadata": metadata}


def _weights_path(checkpoint: Checkpoint, name: str) -> str:
    if (path := checkpoint.files.path(name)) is None:
        raise TokenloomError(f"Cannot get {name} of {checkpoint.name}. Try again.")
    return path


def _has_own_head(checkpoint: Checkpoint) -> bool:
    """By the weights, since a config may leave tying to its class's default."""
    openings = set()
    for one in checkpoint.token_tensors:
        if one.role != "bias":
            with open(_weights_path(checkpoint, one.tensor.file), "rb") as file:
                openings.add(OldRows(file, one, one.rows).opening)
    return len(openings) > 1


@dataclass(frozen=True)
class _Weights:
    checkpoint: Checkpoint
    resized: Mapping[Tensor, Tensor]
    origins: Mapping[Role, Sequence[Origin]]
    old_tokens: int

    def write(
        self,
        folder: Path,
        record: NewRows,
        fitted: Mapping[Role, Mapping[int, Numbers]],
    ) -> None:
        by_token = {one.tensor: one for one in self.checkpoint.token_tensors}
        for name, header in self.checkpoint.headers.items():
            metadata = with_new_rows(header.metadata, record)
            # torch may still map the file that it fitted.
            (folder / name).unlink(missing_ok=True)
            path = _weights_path(self.checkpoint, name)
            with open(path, "rb") as old, open(folder / name, "wb") as new:
                new.write(header_bytes((self.resized.get(t, t) for t in header.tensors), metadata))
                for tensor in header.tensors:
                    if one := by_token.get(tensor):
                        rows = OldRows(old, one, self.old_tokens)
                        given = fitted.get(one.role, {})
                        new.writelines(rows.rearranged(self.origins[one.role], given))
                    else:
                        new.writelines(blocks(old, tensor.start, tensor.size))


def understood_rows(checkpoint: Checkpoint) -> int:
    """How many rows each of its token tensors has. Refuses what might be resized wrongly."""
    _require_known_kind(checkpoint)
    name, found = checkpoint.name, checkpoint.token_tensors
    if not any(one.role == "embedding" for one in found):
        raise UnsupportedError(
            f"{name} has no tensor with the name of a token embedding. "
            "Give the whole model, as save_pretrained writes it."
        )
    rows = checkpoint.config.get("vocab_size", found[0].rows)
    for one in found:
        tensor = one.tensor
        if tensor.dtype not in STORED_AS:
            raise _quantised(f"{name} keeps {tensor.name} as {tensor.dtype}")
        fits = math.prod(tensor.shape) == rows if one.role == "bias" else len(tensor.shape) == 2
        if not (is_whole(rows) and one.rows == rows and fits and tensor.size):
            raise InputError(
                f"{name}: {tensor.name} has the shape {list(tensor.shape)}, which does not fit a "
                f"vocab_size of {rows!r:.40}. Give the config.json that was saved with the weights."
            )
    _require_no_other_rows(checkpoint, rows)
    return int(rows)


def _require_known_kind(checkpoint: Checkpoint) -> None:
    name, config = checkpoint.name, checkpoint.config
    if config.get("quantization_config") or config.get("quantization"):
        raise _quantised(f"The config.json of {name} says that it is quantised")
    if (kind := config.get("model_type")) not in MODEL_TYPES:
        raise UnsupportedError(
            f"{name} has the model_type {kind!r:.80}, and resize knows where token ids are used "
            f"only in {', '.join(sorted(MODEL_TYPES))}. {_OTHER_WAY}"
        )
    if config.get("auto_map"):
        raise UnsupportedError(
            f"{name} runs code of its own, which may use token ids in any way. If transformers' "
            f"own {kind} classes run it too, remove auto_map from a copy of its config.json."
        )
    if not checkpoint.headers:
        raise UnsupportedError(
            f"{name} has neither {WEIGHTS} nor {INDEX}, and resize reads no other weights. "
            "Load the model in transformers, and write it with save_pretrained."
        )


def _require_no_other_rows(checkpoint: Checkpoint, rows: int) -> None:
    found = [one for one in checkpoint.token_tensors if one.role == "embedding"]
    # A small vocabulary may by chance be as long as a layer is wide.
    others = [value for key, value in checkpoint.config.items() if key != "vocab_size"]
    if rows in others or rows in (found[0].tensor.shape[1] * times for times in (1, 2, 3, 4)):
        return
    known = {one.tensor for one in checkpoint.token_tensors}
    for tensor in checkpoint.tensors:
        if rows in tensor.shape and tensor not in known:
            raise UnsupportedError(
                f"{checkpoint.name}: {tensor.name!r:.120} has the shape {list(tensor.shape)}, so "
                f"it seems to hold something for each token, but resize does not know what. "
                f"{_OTHER_WAY}"
            )


def _quantised(evidence: str) -> UnsupportedError:
    return UnsupportedError(
        f"{evidence}. Resize the model in F32, F16 or BF16, and quantise the result."
    )


def renumbered_configs(
    checkpoint: Checkpoint,
    own: Tokenizer,
    origins: Sequence[Origin],
    rows: int,
    stranger: Tokenizer | None,
) -> dict[str, dict[str, Any]]:
    """By file name. The old matrices have `rows` rows, and the old tokenizer is `own`.

    `stranger` is the new tokenizer, if it does not descend from that.
    """
    new_ids: dict[int, int | None] = dict.fromkeys(range(rows))
    new_ids |= {old: new for new, old in enumerate(origins) if isinstance(old, int)}
    if stranger:
        new_ids |= role_moves(stranger, own, checkpoint.config)
    config = dict(checkpoint.config)
    # An id that is left out takes its class's default, which cannot follow a token that moves.
    for role in ("bos", "eos", "pad"):
        old = own.role_ids.get(role)
        if old is not None and new_ids.get(old, old) != old:
            config.setdefault(f"{role}_token_id", old)
    files = {MODEL_CONFIG: config, GENERATION_CONFIG: checkpoint.generation_config}
    configs = {}
    for name, settings in files.items():
        if settings is not None:
            place = f"{name} of {checkpoint.name}"
            roles = restated_roles(settings, stranger, new_ids, place) if stranger else {}
            configs[name] = renumbered({**settings, **dict.fromkeys(roles)}, new_ids, place) | roles
    pad_moves = configs[MODEL_CONFIG].get("pad_token_id") != config.get("pad_token_id")
    if pad_moves and config["model_type"] in POSITIONS_START_AT_PAD:
        raise UnsupportedError(
            f"{checkpoint.name} counts positions from its pad_token_id, and the new tokenizer "
            "moves that id. Give one with PAD in the same place, as by pruning less."
        )
    configs[MODEL_CONFIG]["vocab_size"] = len(origins)
    return configs


def pooling_files(files: ModelFiles) -> dict[str, str]:
    """Each one's path, by its name within the model."""
    if (listing := files.path(_MODULES)) is None:
        return {}
    names = list(POOLING_SETTINGS)
    with blaming(listing):
        for module in Fields({"modules": read_json(listing)}).children("modules"):
            folder = PurePosixPath(module.get("path", str, ""))
            if folder.is_absolute() or ".." in folder.parts or "\0" in str(folder):
                raise invalid(module.name("path"), "it is no folder within the model")
            if folder.parts:
                has_safe = files.path(weights := f"{folder}/model.safetensors")
                weights = weights if has_safe else f"{folder}/pytorch_model.bin"
                names += [f"{folder}/config.json", weights]
    return {name: path for name in names if (path := files.path(name))}
