"""Whether `extend` takes a word as a term, told without making the new tokenizer."""

import functools
from collections.abc import Callable

from tokenloom.errors import TokenloomError
from tokenloom.tokenizer import Tokenizer
from tokenloom.training.editing import glossary
from tokenloom.training.editing.new_tokens import with_added_tokens_in_model
from tokenloom.training.editing.parents import editable_spec
from tokenloom.training.terms import LONGEST_TERM


def term_test(tok: Tokenizer) -> Callable[[str], bool]:
    try:
        cutter = glossary.TermCutter(with_added_tokens_in_model(editable_spec(tok)))
    except TokenloomError:
        return lambda word: False

    @functools.cache
    def takes(word: str) -> bool:
        forms = cutter.forms(word)
        return (
            cutter.sees_words
            and len(word.encode()) <= LONGEST_TERM
            and all(len(form) == 1 and isinstance(form[0], str) for form in forms)
        )

    return takes
