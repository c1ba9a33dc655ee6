"""`rename`: another spelling for a reserved token, under the same id."""

import json
import re
from typing import Any

from msgspec import structs

from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.edits import edited
from tokenloom.tokenizer.formats.configuring import with_templates
from tokenloom.tokenizer.spec import AddedToken, Roles, Spec, models
from tokenloom.tokenizer.spec.merges import product_ids
from tokenloom.training.editing.parents import editable_spec, finished, require_literal_decoding
from tokenloom.training.options import checked_texts

# What could end a string or start a tag, if it were written into a chat template.
_TEMPLATE_SYNTAX = re.compile(r"""['"\\{}]""")
# The settings that say how to parse a reply. They quote tokens within texts and patterns.
_PARSERS = ("response_template", "response_schema")


def rename(tok: Tokenizer, old: str, new: str) -> Tokenizer:
    """Spell the added or special token `old` as `new`, in templates and settings too."""
    spec = editable_spec(tok)
    checked_texts("The pair of names", (old, new))
    token = next((token for token in spec.added_tokens if token.content == old), None)
    if token is None:
        raise InputError(
            f"{old!r:.80} is not an added or special token of this tokenizer, and no other kind "
            "can be renamed. Check its spelling against added_tokens in tokenizer.json."
        )
    if (taken := tok.token_to_id(new)) is not None:
        raise InputError(f"{new!r:.80} is already the token {taken}. Choose another name.")
    renamed = structs.replace(token, content=new)
    roles = {role: new if t == old else t for role, t in structs.asdict(spec.roles).items()}
    templates = {
        name: _renamed_in_template(text, spec, old, new)
        for name, text in spec.chat_templates.items()
    }
    spec = structs.replace(
        spec,
        model=_renamed_in_model(spec, token, renamed),
        added_tokens=tuple(renamed if t is token else t for t in spec.added_tokens),
        roles=Roles(**roles),
        named_tokens=tuple((name, new if t == old else t) for name, t in spec.named_tokens),
        extra_special_tokens=tuple(new if t == old else t for t in spec.extra_special_tokens),
        settings_json=json.dumps(_renamed_in_settings(spec, old, new)),
    )
    spec = with_templates(spec, templates)
    result = edited(tok, finished(tok, spec), "renamed", {"id": token.id, "old": old, "new": new})
    if isinstance(result.spec.model, models.SentencePiece):
        return result
    # Two names may become one in the normalizer. A .model file's leaves them alone.
    for other in spec.added_tokens:
        before = [token.id] if other is renamed else _ids_of(other.content, tok)
        if _ids_of(other.content, result) != before:
            raise InputError(
                f"{new!r:.80} clashes with another added token once it is normalized. "
                "Choose another name."
            )
    return result


def _ids_of(text: str, tok: Tokenizer) -> list[int]:
    return tok.encode(text, add_special_tokens=False, parse_special=True)


def _renamed_in_model(spec: Spec, token: AddedToken, renamed: AddedToken) -> models.Model:
    model = spec.model
    if model.tokens[token.id : token.id + 1] != (token.content,):
        return model
    merged = isinstance(model, models.BPE) and (
        token.id in product_ids(model) or any(token.id in pair for pair in model.merges)
    )
    if merged or len(token.content) == 1:
        raise InputError(
            f"The model also spells ordinary text with {token.content!r:.80}, so it is not free "
            "to be renamed. Choose a reserved token."
        )
    require_literal_decoding(spec, renamed)
    tokens = (*model.tokens[: token.id], renamed.content, *model.tokens[token.id + 1 :])
    return structs.replace(model, tokens=tokens)


def _renamed_in_template(template: str, spec: Spec, old: str, new: str) -> str:
    renamed = _respelled(template, spec, old, new)
    if renamed != template and _TEMPLATE_SYNTAX.search(new):
        raise InputError(
            f"The chat template writes {old!r:.80}, and {new!r:.80} would break it. "
            "Choose a name without quotes, backslashes or braces."
        )
    return renamed


def _renamed_in_settings(spec: Spec, old: str, new: str) -> dict[str, Any]:
    def follow(value: Any, key: str, in_parser: bool) -> Any:
        if isinstance(value, dict):
            return {name: follow(inner, name, in_parser) for name, inner in value.items()}
        if isinstance(value, list):
            return [follow(item, key, in_parser) for item in value]
        if in_parser and isinstance(value, str):
            return _respelled(value, spec, old, new, as_pattern="pattern" in key or "regex" in key)
        return new if value == old else value

    return {key: follow(value, key, key in _PARSERS) for key, value in spec.settings.items()}


def _respelled(text: str, spec: Spec, old: str, new: str, *, as_pattern: bool = False) -> str:
    def spelling(token: str) -> str:
        # A pattern may escape any character that is no letter or digit.
        return "".join(r"\\?" * (as_pattern and not c.isalnum()) + re.escape(c) for c in token)

    # Longest first, so that a token that merely holds the old name is left alone.
    holders = sorted((t.content for t in spec.added_tokens if old in t.content), key=len)[::-1]
    written = re.escape(new) if as_pattern else new
    return re.sub(
        "|".join(map(spelling, holders)),
        lambda found: written if re.fullmatch(spelling(old), found[0]) else found[0],
        text,
    )
