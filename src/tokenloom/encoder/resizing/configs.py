"""config.json and generation_config.json, with their token ids in the new numbering."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenloom.encoder.checkpoints import GENERATION_CONFIG, Checkpoint
from tokenloom.encoder.positions import POSITIONS_START_AT_PAD
from tokenloom.encoder.resizing.ancestry import Origin
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.formats.locating import MODEL_CONFIG

_ID_ENDINGS = ("_token_id", "_token_ids", "_words_ids", "suppress_tokens")
# Lists of pairs, and which half of a pair holds ids.
_ID_IN_PAIR = {"sequence_bias": 0, "forced_decoder_ids": 1}


def renumbered_configs(
    checkpoint: Checkpoint, own: Tokenizer, origins: Sequence[Origin], rows: int
) -> dict[str, dict[str, Any]]:
    """By file name. The old matrices have `rows` rows, and the old tokenizer is `own`."""
    new_ids: dict[int, int | None] = dict.fromkeys(range(rows))
    new_ids |= {old: new for new, old in enumerate(origins) if isinstance(old, int)}
    config = dict(checkpoint.config)
    # An id that is left out takes its class's default, which cannot follow a token that moves.
    for role in ("bos", "eos", "pad"):
        old = own.role_ids.get(role)
        if old is not None and new_ids.get(old, old) != old:
            config.setdefault(f"{role}_token_id", old)
    files = {MODEL_CONFIG: config, GENERATION_CONFIG: checkpoint.generation_config}
    configs = {
        name: _renumbered(settings, new_ids, f"{name} of {checkpoint.name}")
        for name, settings in files.items()
        if settings is not None
    }
    pad_moves = configs[MODEL_CONFIG].get("pad_token_id") != config.get("pad_token_id")
    if pad_moves and config["model_type"] in POSITIONS_START_AT_PAD:
        raise UnsupportedError(
            f"{checkpoint.name} counts positions from its pad_token_id, and the pruning moves that "
            "id. Prune less, so that every token before it stays."
        )
    configs[MODEL_CONFIG]["vocab_size"] = len(origins)
    return configs


def _renumbered(
    settings: Mapping[str, Any], new_ids: Mapping[int, int | None], place: str
) -> dict[str, Any]:
    def follow(key: str, value: Any) -> Any:
        if isinstance(value, list):
            if key.endswith("suppress_tokens"):
                # A token that is gone needs no suppressing.
                value = [i for i in value if type(i) is not int or new_ids.get(i, i) is not None]
            if key in _ID_IN_PAIR and len(value) == 2 and not all(map(_is_list, value)):
                at = _ID_IN_PAIR[key]
                return [follow(f"{key}[{i}]", v) if i == at else v for i, v in enumerate(value)]
            return [follow(key, item) for item in value]
        if value is None:
            return None
        if type(value) is not int:
            raise InputError(f"{key} in {place} holds {value!r:.80}. Write ids as whole numbers.")
        if (new := new_ids.get(value, value)) is None:
            raise InputError(
                f"{key} in {place} names the id {value}, whose row the new tokenizer does not "
                "keep. Take it out of a copy of that file, or keep the token when you prune."
            )
        return new

    result = dict(settings)
    for key, value in settings.items():
        if key.endswith(_ID_ENDINGS) or key in _ID_IN_PAIR:
            result[key] = follow(key, value)
        elif isinstance(value, dict):
            result[key] = _renumbered(value, new_ids, place)
    return result


def _is_list(value: Any) -> bool:
    return isinstance(value, list)
