"""The rows and special ids for a tokenizer that does not descend from the model's own."""

from collections.abc import Mapping
from typing import Any

from tokenloom.errors import TokenloomError, UnsupportedError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids, tokens_by_id

# Encoders' configs call their opening and closing tokens BOS and EOS.
_STAND_INS = {"bos": "cls", "eos": "sep", "cls": "bos", "sep": "eos"}
_STATED_ROLES = ("bos", "eos", "pad")


def matches(tok: Tokenizer, own: Tokenizer, config: Mapping[str, Any]) -> list[int | list[int]]:
    """For each id of `tok`, the id of the same token in `own`, or else its pieces there."""
    old, controls = _Spellings(own), _controls(tok)
    old_controls = {own.id_to_token(i): i for i in _controls(own)}
    by_role = {new: was for was, new in reversed(_role_pairs(tok, own, config))}
    found: list[int | list[int]] = []
    for number, token in enumerate(tokens_by_id(tok.spec)):
        if token is None:
            found.append([])
        elif number in controls:
            # Its spelling is no text, so the pieces of that would mislead.
            found.append(old_controls.get(token, by_role.get(number, [])))
        else:
            found.append(old.match(token, tok.token_bytes(number)))
    return found


def _controls(tok: Tokenizer) -> set[int]:
    unknown = [] if tok.spec.model.unk_id is None else [tok.spec.model.unk_id]
    return {*tok.engine.decoder.special_ids(), *tok.role_ids.values(), *unknown}


def _role_id(roles: Mapping[str, int], role: str) -> int | None:
    return roles.get(role, roles.get(_STAND_INS.get(role, role)))


def _role_pairs(tok: Tokenizer, own: Tokenizer, config: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The old and the new id of each role that both have."""
    stated = {role: config.get(f"{role}_token_id") for role in _STATED_ROLES}
    old = {r: i for r, i in stated.items() if type(i) is int and 0 <= i < own.vocab_size}
    old, new = old | own.role_ids, tok.role_ids
    roles = ("eos", "bos", "sep", "cls", "pad", "unk", "mask")
    pairs = [(_role_id(old, role), _role_id(new, role)) for role in roles]
    return [(was, now) for was, now in pairs if was is not None and now is not None]


class _Spellings:
    def __init__(self, own: Tokenizer) -> None:
        self._own, self._controls = own, _controls(own)
        fallbacks = set(byte_fallback_ids(own.spec.model))
        ids = [i for i, t in enumerate(tokens_by_id(own.spec)) if t and i not in self._controls]
        self._bytes = {i: own.token_bytes(i) for i in ids}
        # The model has hardly seen the fallback for a byte that has a token too.
        ids.sort(key=lambda i: (i in fallbacks, i), reverse=True)
        self._ids = {self._bytes[i]: i for i in ids}

    def match(self, token: str, data: bytes) -> int | list[int]:
        same = self._own.token_to_id(token)
        if same is not None and self._bytes.get(same) == data:
            return same
        if data and data in self._ids:
            return self._ids[data]
        return self._encoded(data) or self._longest_first(data)

    def _encoded(self, data: bytes) -> list[int]:
        """The pieces that the model is used to, unless they start a word and the token does not."""
        try:
            texts = data.decode(), data.decode().removeprefix(" ")
            tries = [self._own.encode(text, add_special_tokens=False) for text in texts]
        except (UnicodeDecodeError, TokenloomError):
            return []
        for ids in tries:
            if self._controls.isdisjoint(ids):
                spelled = b"".join(self._bytes[i] for i in ids)
                if _opening_spaces(spelled) == _opening_spaces(data):
                    return ids
        return []

    def _longest_first(self, data: bytes) -> list[int]:
        pieces = []
        while data:
            size = next((n for n in range(len(data), 0, -1) if data[:n] in self._ids), 0)
            pieces += [self._ids[data[:size]]] if size else []
            data = data[size or 1 :]
        return pieces


def _opening_spaces(data: bytes) -> int:
    return len(data) - len(data.lstrip(b" "))


def role_moves(tok: Tokenizer, own: Tokenizer, config: Mapping[str, Any]) -> dict[int, int]:
    """By old id, the token that takes over its role."""
    return dict(reversed(_role_pairs(tok, own, config)))


def restated_roles(
    settings: Mapping[str, Any], tok: Tokenizer, new_ids: Mapping[int, int | None], place: str
) -> dict[str, Any]:
    """BOS, EOS and PAD for a config. They are the new tokenizer's, since it writes them."""
    stated: dict[str, Any] = {}
    for role in _STATED_ROLES:
        value = settings.get(key := f"{role}_token_id")
        olds = [i for i in (value if isinstance(value, list) else [value]) if type(i) is int]
        if not (olds := [i for i in olds if i >= 0]):
            continue
        candidates = (_role_id(tok.role_ids, role), *map(new_ids.get, olds))
        ids = [i for i in dict.fromkeys(candidates) if i is not None]
        if not ids and (role == "eos" or (role == "pad" and settings.get("is_encoder_decoder"))):
            raise UnsupportedError(
                f"{place} has {key} {value}, and the new tokenizer has neither that token nor "
                f"another {role.upper()}. Set {role}_token in its tokenizer_config.json."
            )
        stated[key] = ids if isinstance(value, list) else next(iter(ids), None)
    return stated
