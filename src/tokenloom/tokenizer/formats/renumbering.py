"""The token ids in a config, followed into a new numbering."""

from collections.abc import Mapping
from typing import Any

from tokenloom.errors import InputError

_ID_ENDINGS = ("_token_id", "_token_ids", "_tokens_ids", "_words_ids", "unk_id", "suppress_tokens")
# Lists of pairs, and which half of a pair holds ids.
_ID_IN_PAIR = {"sequence_bias": 0, "forced_decoder_ids": 1}


def renumbered(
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
                "keep. Take it out of a copy of that file, or give a tokenizer that has the token."
            )
        return new

    result = dict(settings)
    for key, value in settings.items():
        if key.endswith(_ID_ENDINGS) or key in _ID_IN_PAIR:
            result[key] = follow(key, value)
        elif isinstance(value, dict):
            result[key] = renumbered(value, new_ids, place)
    return result


def _is_list(value: Any) -> bool:
    return isinstance(value, list)
