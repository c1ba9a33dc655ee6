"""What a model asks of its tokenizer, and the checks of rows, roles, length and fingerprint."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenloom.audit.diff import diff
from tokenloom.audit.figures import counted
from tokenloom.errors import UnsupportedError
from tokenloom.models.check.results import Finding, Outcome, Unchecked, error, quoted, warning
from tokenloom.models.check.template import end_of_reply
from tokenloom.models.checkpoints import (
    GENERATION_CONFIG,
    POSITIONS_START_AT_PAD,
    Checkpoint,
    unusable_positions,
)
from tokenloom.models.new_rows import NewRows, new_rows_of
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming
from tokenloom.tokenizer.formats.locating import MODEL_CONFIG, Sources
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id

# Where a model of several parts keeps its text's settings.
_TEXT_PARTS = ("text_config", "llm_config", "decoder")
_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len")
_POSITION_TABLE = re.compile(r"(.*\.)?(wpe|position_embeddings?|embed_positions)\.weight")

# Encoders' configs call their opening and closing tokens BOS and EOS.
_FALLBACK_ROLES = {"bos": "cls", "eos": "sep", "pad": "pad"}
_ROLE_HARMS = {
    "bos": "Texts would open with a token that the model does not expect.",
    "eos": "Generation would not stop where texts end.",
    "pad": "Padding would be taken for text wherever the model goes by its id.",
}
_PARTS_THAT_DECIDE_IDS = ("ids", "model", "special_tokens", "normalizers", "splitters", "framing")


class Context(NamedTuple):
    length: int
    # Whether a longer text crashes the model, rather than making it worse.
    is_hard: bool


class OwnTokenizer(NamedTuple):
    """The tokenizer beside the weights, or why there is none."""

    tok: Tokenizer | None = None
    sources: Sources | None = None
    why_none: str = ""


@dataclass(frozen=True)
class Model:
    config: Mapping[str, Any]
    stated_rows: int | None
    rows: Mapping[str, int]  # By tensor.
    role_ids: Mapping[str, Mapping[str, list[int]]]  # By role, then by the file that states them.
    reads_padding: bool
    context: Context | None
    own: OwnTokenizer
    new_rows: NewRows


def model_of(checkpoint: Checkpoint, own: OwnTokenizer) -> Model:
    with blaming(os.path.join(checkpoint.name, MODEL_CONFIG)):
        whole = Fields(dict(checkpoint.config))
        part = next((key for key in _TEXT_PARTS if isinstance(whole.values.get(key), dict)), None)
        text = Fields(whole.get(part, dict, {}) if part else {})
        stated_rows = text.get("vocab_size", int, None) or whole.get("vocab_size", int, None)
        config = Fields(text.values | {k: v for k, v in whole.values.items() if v is not None})
        stated = {MODEL_CONFIG: _role_ids(config)}
        context, reads_padding = _context(checkpoint, config), _reads_padding(config)
    with blaming(os.path.join(checkpoint.name, GENERATION_CONFIG)):
        stated[GENERATION_CONFIG] = _role_ids(Fields(dict(checkpoint.generation_config or {})))
    rows = {found.tensor.name: found.rows for found in checkpoint.token_tensors}
    if part and stated_rows in rows.values():
        # The other parts may have vocabularies of their own.
        rows = {name: count for name, count in rows.items() if count == stated_rows}
    if not rows and (stated_rows is None or stated_rows < 1):
        raise UnsupportedError(
            f"{checkpoint.name} has no token embedding that tokenloom knows, and its "
            f"{MODEL_CONFIG} has no vocab_size. Give a model that reads or writes text."
        )
    role_ids = {
        role: {file: ids[role] for file, ids in stated.items() if ids[role]}
        for role in stated[MODEL_CONFIG]
    }
    # `generate` reads its own file's stop ids alone, and the model itself reads only config.json.
    if GENERATION_CONFIG in role_ids["eos"]:
        role_ids["eos"].pop(MODEL_CONFIG, None)
    if reads_padding and MODEL_CONFIG in role_ids["pad"]:
        role_ids["pad"].pop(GENERATION_CONFIG, None)
    new = new_rows_of(checkpoint)
    return Model(checkpoint.config, stated_rows, rows, role_ids, reads_padding, context, own, new)


def _role_ids(config: Fields) -> dict[str, list[int]]:
    kind, eos = config.get("model_type", str, ""), config.get("eos_token_id", Any, None)
    # The first CLIP models state another vocabulary's ids, which transformers knows to ignore.
    is_stale = kind in ("clip", "clip_text_model") and eos == 2
    ids = {}
    for role in ("bos", "eos", "pad"):
        value = [] if is_stale else config.get(f"{role}_token_id", int | list[int], [])
        # Some configs write -1 for none.
        ids[role] = [i for i in (value if isinstance(value, list) else [value]) if i >= 0]
    return ids


def _reads_padding(config: Fields) -> bool:
    """Whether it finds padding by its id, and not only by the attention mask."""
    classifies_by_last_token = config.get("eos_token_id", Any, None) is not None and any(
        name.endswith("ForSequenceClassification")
        for name in config.get("architectures", list[str], [])
    )
    return bool(
        classifies_by_last_token
        or config.get("is_encoder_decoder", bool, False)
        or config.get("model_type", str, "") in POSITIONS_START_AT_PAD
    )


def _context(checkpoint: Checkpoint, config: Fields) -> Context | None:
    key = next((key for key in _LENGTH_KEYS if config.get(key, int, 0) > 0), None)
    if key is None:
        return None
    length = config.get(key, int) - unusable_positions(config)
    has_table = any(_POSITION_TABLE.fullmatch(tensor.name) for tensor in checkpoint.tensors)
    # A model that only writes text, as Whisper does, stops at its limit by itself.
    return Context(length, has_table and key != "max_target_positions")


def row_findings(tok: Tokenizer, model: Model) -> Iterator[Finding]:
    stated = model.stated_rows
    misfits = [f"{name:.100} has {n:,}" for name, n in model.rows.items() if n != stated]
    if misfits and stated is not None:
        yield error(
            "rows",
            f"config.json gives the vocabulary {stated:,} rows, but {misfits[0]}.",
            "Use the config.json that was saved with these weights.",
        )
    if not model.rows:
        yield warning(
            "rows",
            "No token embedding was found in safetensors weights, so config.json's vocab_size "
            "is taken on trust.",
            "Save the model as safetensors, or look at the embedding's shape yourself.",
        )
    rows = min(model.rows.values(), default=stated)
    if not (beyond := [t for t in tokens_by_id(tok.spec)[rows:] if t is not None]):
        return
    message = (
        f"The model has {rows:,} embedding rows, which leaves {counted(len(beyond), 'token')} "
        f"without one: {quoted(beyond)}."
    )
    # Models that were fine-tuned to generate, such as BART's, may have shed this row.
    if beyond == [tok.spec.roles.mask] and is_own(tok, model):
        yield warning("rows", message, "Do not give this model the mask token.")
    else:
        remedy = "Use the model's own tokenizer, or run `tokenloom resize` for this one."
        yield error("rows", message, remedy)


def role_findings(tok: Tokenizer, model: Model) -> Iterator[Finding]:
    for role, fallback in _FALLBACK_ROLES.items():
        token = getattr(tok.spec.roles, role) or getattr(tok.spec.roles, fallback)
        key, stated = f"{role}_token_id", model.role_ids[role]
        report = warning if role == "pad" and not model.reads_padding else error
        remedy = f"Make {key} there and {role}_token in tokenizer_config.json name one token."
        if model.own.tok is not None and not is_own(tok, model):
            remedy = f"Use the model's own tokenizer. Failing that: {remedy}"
        if any(_agrees(tok, model, role, token, ids) for ids in stated.values()):
            continue
        for file, ids in stated.items():
            says = f"{file} has {key} {', '.join(_shown(tok, i) for i in ids[:8])}"
            if token is not None:
                number = tok.token_to_id(token)
                yield report(
                    "special_tokens",
                    f"The tokenizer's {role.upper()} is {number} ({token!r:.60}), but {says}. "
                    + _ROLE_HARMS[role],
                    remedy,
                )
                break
            if min(ids) >= tok.vocab_size:
                message = f"{says}, which is beyond the vocabulary."
                yield report("special_tokens", message, f"Correct {key}, or change tokenizer.")
                break
            # Many models state a BOS that their tokenizer rightly never writes.
            if role != "bos":
                message = f"The tokenizer names no {role.upper()} token, and {says}."
                naming = f"Set {role}_token in a tokenizer_config.json beside the vocabulary."
                yield warning("special_tokens", message, naming)
                break


def _agrees(tok: Tokenizer, model: Model, role: str, token: str | None, ids: list[int]) -> bool:
    if token is None or tok.token_to_id(token) in ids:
        return token is not None
    # A chat model may stop at the end of a turn, and keep EOS for the end of a document.
    return role == "eos" and is_own(tok, model) and end_of_reply(tok) in ids


def _shown(tok: Tokenizer, number: int) -> str:
    token = next(iter(tokens_by_id(tok.spec)[number : number + 1]), None)
    return str(number) if token is None else f"{number} ({token!r:.60})"


def context_findings(tok: Tokenizer, model: Model) -> Iterator[Outcome]:
    if (context := model.context) is None:
        yield Unchecked("context_length", "config.json states no context length.")
        return
    length, takes = tok.spec.context_length, f"the model takes {context.length:,} tokens"
    remedy = f"Set model_max_length to {context.length} in tokenizer_config.json."
    if length is None:
        message = f"The tokenizer states no context length to truncate to, and {takes}."
        yield warning("context_length", message, remedy)
    elif length > context.length:
        harm = "has no position for" if context.is_hard else "was not made for"
        message = f"The tokenizer allows {length:,} tokens, but {takes}, and {harm} any more."
        yield (error if context.is_hard else warning)("context_length", message, remedy)
    elif length < context.length:
        message = f"The tokenizer truncates to {length:,} tokens, though {takes}."
        yield warning("context_length", message, f"{remedy[:-1]}, unless that is meant.")


def identity_findings(tok: Tokenizer, model: Model) -> Iterator[Outcome]:
    if (own := model.own.tok) is None:
        yield Unchecked("fingerprint", model.own.why_none)
        yield warning(
            "fingerprint",
            "The fingerprint could not be checked against the model's own tokenizer, so any "
            "other vocabulary that fits its rows would pass.",
            "Save the tokenizer that the model was trained with in the model's folder.",
        )
    elif not is_own(tok, model) and (finding := _difference(tok, own)):
        yield finding
    elif not own.spec.chat_templates.items() <= tok.spec.chat_templates.items():
        yield warning(
            "template",
            "The model's own tokenizer has a chat template, and this one has another or none.",
            "Load the tokenizer from the model's folder, unless the change is meant.",
        )


def is_own(tok: Tokenizer, model: Model) -> bool:
    return model.own.tok is not None and model.own.tok.fingerprint == tok.fingerprint


def _difference(tok: Tokenizer, own: Tokenizer) -> Finding | None:
    found = diff(own, tok, examples=0)
    changes = [change for change in found.changes if change.part in _PARTS_THAT_DECIDE_IDS]
    if not changes and any(change.part == "format" for change in found.changes):
        return None
    message = (
        f"This is not the model's own tokenizer: its fingerprint is {tok.fingerprint:.12}, and "
        f"the model's is {own.fingerprint:.12}."
    )
    ids = found.ids
    resize = "Run `tokenloom resize MODEL -t TOKENIZER -o FOLDER`, and use the model in FOLDER."
    if ids.added.count and not any(change.breaking for change in changes):
        detail = f"It adds {counted(ids.added.count, 'token')}, unknown to the model."
        return error("fingerprint", f"{message} {detail}", resize)
    if lost := ids.moved.count + ids.renamed.count + ids.removed.count:
        detail = f"{lost:,} of the model's {own.vocab_size:,} ids lose their token."
    else:
        detail = " ".join(["The ids keep their tokens.", *(c.summary for c in changes[:3])])
    was_pruned = ids.removed.count and not ids.added.count
    remedy = "Use the model's own tokenizer. `tokenloom diff` shows how the two differ."
    return error("fingerprint", f"{message} {detail}", resize if was_pruned else remedy)
