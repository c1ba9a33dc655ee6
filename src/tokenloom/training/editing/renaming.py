"""`rename`: another spelling for a reserved token, under the same id."""

import re

from msgspec import structs

from tokenloom.engine.edits import edited
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError
from tokenloom.spec import AddedToken, Roles, Spec, models
from tokenloom.training.editing.dropping import product_ids
from tokenloom.training.editing.parents import editable_spec, require_literal_decoding
from tokenloom.training.options import checked_texts

# What could end a string or start a tag, if it were written into a chat template.
_TEMPLATE_SYNTAX = re.compile(r"""['"\\{}]""")


def rename(tok: Tokenizer, old: str, new: str) -> Tokenizer:
    """Spell the added or special token `old` as `new`, in the roles and chat template too."""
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
    spec = structs.replace(
        spec,
        model=_renamed_in_model(spec, token, renamed),
        added_tokens=tuple(renamed if t is token else t for t in spec.added_tokens),
        roles=Roles(**roles),
        chat_template=_renamed_in_template(spec, old, new),
    )
    result = edited(tok, Tokenizer(spec), "renamed", {"id": token.id, "old": old, "new": new})
    # Two names may become one in the normalizer.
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


def _renamed_in_template(spec: Spec, old: str, new: str) -> str | None:
    if spec.chat_template is None:
        return None
    # Longest first, so that a token that merely holds the old name is left alone.
    holders = sorted((t.content for t in spec.added_tokens if old in t.content), key=len)[::-1]
    template = re.sub(
        "|".join(map(re.escape, holders)),
        lambda found: new if found[0] == old else found[0],
        spec.chat_template,
    )
    if template != spec.chat_template and _TEMPLATE_SYNTAX.search(new):
        raise InputError(
            f"The chat template writes {old!r:.80}, and {new!r:.80} would break it. "
            "Choose a name without quotes, backslashes or braces."
        )
    return template
