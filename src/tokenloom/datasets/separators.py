"""Which ids go before and after each document."""

from __future__ import annotations

import logging

from tokenloom.datasets.manifest import Separators
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.pipeline import Corpus
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec.vocabulary import control_ids, ids_around_text


def frame_for(tok: Tokenizer, separator: str | None, corpus: Corpus) -> Separators:
    """A chat's template frames it, so it gets a separator only if one is named."""
    if corpus.options.mixed:
        from tokenloom.datasets.mixed import require_codebook

        require_codebook(tok)
    if not corpus.chat:
        return separators_for(tok, separator)
    if not tok.spec.chat_templates:
        raise InputError(
            "This tokenizer has no chat template. Load the folder or hub id of a chat model, "
            "or give build or count one with chat_template= (--chat-template)."
        )
    return Separators((), () if separator is None else separators_for(tok, separator).after[-1:])


def separators_for(tok: Tokenizer, separator: str | None) -> Separators:
    """The tokenizer's own framing, then the separator unless the framing already ends in it."""
    if (times := sum(slot.text is not None for slot in tok.spec.framing.single)) != 1:
        raise UnsupportedError(
            f"This tokenizer's post-processor holds the text {times} times, so it cannot "
            "frame a document. Use a template that holds the text once."
        )
    before, after = map(tuple, ids_around_text(tok.spec))
    end = _separator_id(tok, separator)
    return Separators(before, after if after[-1:] == (end,) else (*after, end))


def _separator_id(tok: Tokenizer, separator: str | None) -> int:
    controls = control_ids(tok.spec)
    token = tok.spec.roles.eos if separator is None else separator
    if token is None and len(controls) == 1:
        return controls[0]
    # It is usually an added token, which spares indexing the whole vocabulary.
    added = {each.content: each.id for each in tok.spec.added_tokens}
    found = None if token is None else added[token] if token in added else tok.token_to_id(token)
    if found is not None:
        if found not in controls:
            logging.getLogger("tokenloom").warning(
                "The separator %r is not a control token, so text can hold it too, and only the "
                "index tells where documents end.",
                token,
            )
        return found
    problem = (
        "This tokenizer does not say which token ends a document"
        if token is None
        else f"The separator {token!r} is not a token of this tokenizer"
    )
    names = ", ".join(repr(tok.id_to_token(id_)) for id_ in controls[:6])
    choices = f" Its control tokens include {names}." if controls else ""
    raise InputError(f"{problem}. Name one with separator= (--separator).{choices}")
