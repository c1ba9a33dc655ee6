"""`extend`: more tokens for a tokenizer, while every old id keeps its meaning."""

import tempfile
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from tokenloom import _kernel
from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline import Corpus, CorpusLike, Executor, Progress, as_corpus, open_executor
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.edits import edited
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.validation import ID_LIMIT
from tokenloom.training.counting import characters_of, count_words, withheld_hint
from tokenloom.training.editing import glossary
from tokenloom.training.editing.new_tokens import (
    Extension,
    add_characters,
    add_merges,
    add_pieces,
    for_learning,
    in_old_ids,
    shortfall_error,
    with_added_tokens_in_model,
    with_reachable,
    with_whole_words,
)
from tokenloom.training.editing.parents import editable_spec, finished
from tokenloom.training.editing.usage import cost_of, count_uses
from tokenloom.training.options import LEAST_MEMORY_MB, checked_switch, checked_texts


def extend(
    tok: Tokenizer,
    corpus: CorpusLike | None = None,
    *,
    new_tokens: int = 2_000,
    terms: Sequence[str] = (),
    memory_mb: int | None = None,
    learn_private: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Carry on training a BPE, WordPiece or Unigram tokenizer on new text, on terms, or on both.

    With a corpus, it gains exactly `new_tokens` tokens, the terms' among them. Without one, it
    gains only those. New ids come after all the old ones, and `provenance["extended"]` gives each
    new token's old pieces. Keys, addresses and private numbers in the corpus are passed over,
    unless `learn_private`.
    """
    spec = with_added_tokens_in_model(editable_spec(tok))
    terms = checked_texts("terms", terms)
    new_tokens = whole_number("new_tokens", new_tokens, 1, ID_LIMIT - tok.vocab_size)
    if memory_mb is not None:
        memory_mb = whole_number("memory_mb", memory_mb, LEAST_MEMORY_MB, ID_LIMIT)
    checked_switch("learn_private", learn_private)
    if corpus is None and not terms:
        raise InputError("There is nothing to extend the tokenizer with. Give a corpus or terms.")
    entries = glossary.entries_for(terms, spec)
    growth = glossary.add_entries(spec, entries)
    facts: dict[str, Any] = {"options": {"terms": list(terms)}}
    if corpus is None:
        source = Corpus.from_texts([text for term in terms for text in (term, " " + term)])
    elif len(growth.parts) > new_tokens:
        raise InputError(
            f"The terms alone need {len(growth.parts):,} tokens, and new_tokens (--new-tokens) is "
            f"{new_tokens:,}. Raise it."
        )
    else:
        source = as_corpus(corpus)
        facts["options"] |= {"new_tokens": new_tokens, "memory_mb": memory_mb}
        if learn_private:
            facts["options"]["learn_private"] = True
    with (
        open_executor(threads, scheduler) as executor,
        source.replayable(tempfile.gettempdir()) as text,
    ):
        if corpus is not None:
            growth, facts["corpus"] = _learn(
                spec,
                growth,
                entries,
                text,
                new_tokens,
                memory_mb,
                learn_private,
                executor,
                progress,
            )
        model = growth.model
        if isinstance(model, models.Unigram):
            model = with_reachable(model, {*entries, *model.tokens[tok.vocab_size :]})
        grown = finished(tok, structs.replace(spec, model=model))
        glossary.require_honoured(terms, tok, grown)
        for when, one in (("before", tok), ("after", grown)):
            uses, _ = count_uses(text, one, f"measuring {when}", executor, progress)
            facts[when] = cost_of(uses, one)
    facts["old_pieces"] = in_old_ids(growth.parts, tok.vocab_size)
    return edited(tok, grown, "extended", facts)


def _learn(
    old: Spec,
    terms: Extension,
    entries: Sequence[str],
    corpus: Corpus,
    new_tokens: int,
    memory_mb: int | None,
    learn_private: bool,
    executor: Executor,
    progress: Progress | None,
) -> tuple[Extension, dict[str, Any]]:
    """The terms' tokens, then characters, then longer pieces; and the record of the corpus."""
    free, unmade = (
        new_tokens - len(terms.parts),
        entries if isinstance(old.model, models.BPE) else (),
    )
    if unmade:
        # Their merges wait for the corpus's, which may do some of the work.
        terms = glossary.add_alphabet(old, entries)
    spec = for_learning(structs.replace(old, model=terms.model))
    is_unigram = isinstance(spec.model, models.Unigram)
    limit: dict[str, Any] = {"longest_word": _kernel.LONGEST_UNIGRAM_WORD} if is_unigram else {}
    counted = count_words(
        corpus,
        with_whole_words(spec),
        executor=executor,
        learn_private=learn_private,
        memory_mb=memory_mb,
        progress=progress,
        **limit,
    )
    words, report = counted.words[""], progress or (lambda stage, done, total: None)
    characters = add_characters(spec, characters_of([words], counted), free)
    spec = structs.replace(spec, model=characters.model)
    room = new_tokens - len(terms.parts) - len(characters.parts)
    pieces = (
        add_pieces(spec, words, room, len(old.model.tokens), executor.threads, report)
        if is_unigram
        else add_merges(spec, words, room, unmade, report)
    )
    if len(pieces.parts) < room:
        raise shortfall_error(room - len(pieces.parts), new_tokens, withheld_hint(counted))
    return Extension(pieces.model, [*terms.parts, *characters.parts, *pieces.parts]), counted.record
