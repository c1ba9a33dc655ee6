"""Whether `extend` takes a word as a term, told without making the new tokenizer."""

import functools
from collections.abc import Callable

from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import TokenloomError
from tokenloom.spec import models
from tokenloom.training.editing import glossary
from tokenloom.training.editing.growth import model_alone, with_added_tokens_in_model
from tokenloom.training.editing.parents import editable_spec, subword_model
from tokenloom.training.editing.words import affixes_of, split_at_marker


def term_test(tok: Tokenizer, has_unreachable: bool) -> Callable[[str], bool]:
    try:
        spec = with_added_tokens_in_model(editable_spec(tok))
        model = subword_model(spec)
        if has_unreachable and isinstance(model, models.BPE) and not model.ignore_merges:
            glossary.require_harmless_lookup(spec, model_alone(spec))
        is_unigram = isinstance(model, models.Unigram)
        cutter = glossary.word_cutter(split_at_marker(spec) if is_unigram else spec)
    except TokenloomError:
        return lambda word: False
    lead = len(glossary.cut_words(cutter, "a"))
    sees_words = not affixes_of(model)[1] and len(glossary.cut_words(cutter, "a a")) > lead

    @functools.cache
    def takes(word: str) -> bool:
        forms = glossary.cut_words(cutter, word), glossary.cut_words(cutter, "a " + word)[lead:]
        return sees_words and all(len(form) == 1 and isinstance(form[0], str) for form in forms)

    return takes
