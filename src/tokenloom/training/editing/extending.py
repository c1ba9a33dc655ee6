"""`extend`: more tokens for a tokenizer, while every old id keeps its meaning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import structs

from tokenloom import _kernel
from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline import Corpus, CorpusLike, Progress, as_corpus, open_executor
from tokenloom.tokenizer import Tokenizer, history
from tokenloom.tokenizer.edits import edited
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.validation import ID_LIMIT
from tokenloom.training.counting import Counted, characters_of, count_words, withheld_hint
from tokenloom.training.editing import glossary
from tokenloom.training.editing.new_tokens import (
    Extension,
    add_characters,
    add_merges,
    add_pieces,
    for_learning,
    in_old_ids,
    merged,
    shortfall_error,
    with_added_tokens_in_model,
    with_reachable,
    with_whole_words,
)
from tokenloom.training.editing.parents import editable_spec, finished
from tokenloom.training.editing.usage import cost_of, count_uses
from tokenloom.training.options import (
    LEAST_MEMORY_MB,
    checked_superwords,
    checked_switch,
    checked_texts,
)
from tokenloom.training.superwords import (
    for_phrases,
    for_words,
    keeps_phrases,
    reads_bytes,
    superword_merges,
)


def extend(
    tok: Tokenizer,
    corpus: CorpusLike | None = None,
    *,
    new_tokens: int = 2_000,
    terms: Sequence[str] = (),
    superwords: float | None = None,
    min_documents: int = 1,
    memory_mb: int | None = None,
    learn_private: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Carry on training a BPE, WordPiece or Unigram tokenizer on new text, on terms, or on both.

    With a corpus, it gains exactly `new_tokens` tokens, the terms' among them. Without one, it
    gains only those. New ids come after all the old ones, and `provenance["extended"]` gives each
    new token's old pieces. `superwords` is the share of the new tokens that may cross spaces: by
    default all if the tokenizer has such tokens, and else none. Words in fewer than
    `min_documents` documents are passed over. So are keys, addresses and private numbers, unless
    `learn_private`.
    """
    spec = with_added_tokens_in_model(editable_spec(tok))
    terms = checked_texts("terms", terms)
    new_tokens = whole_number("new_tokens", new_tokens, 1, ID_LIMIT - tok.vocab_size)
    if memory_mb is not None:
        memory_mb = whole_number("memory_mb", memory_mb, LEAST_MEMORY_MB, ID_LIMIT)
    checked_switch("learn_private", learn_private)
    min_documents = whole_number("min_documents", min_documents, 1, ID_LIMIT)
    share = float(keeps_phrases(spec)) if superwords is None else checked_superwords(superwords)
    if share and not reads_bytes(spec):
        raise InputError(
            "superwords needs a byte-level BPE that adds no space to a text, such as GPT-2's or "
            "Llama 3's. Leave it out."
        )
    if corpus is None and (superwords or min_documents > 1):
        raise InputError("superwords and min_documents need a corpus. Give one, or leave them out.")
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
        unusual = {"learn_private": learn_private, "superwords": share}
        unusual["min_documents"] = min_documents * (min_documents > 1)
        facts["options"] |= {name: value for name, value in unusual.items() if value}
    with (
        open_executor(threads, scheduler) as executor,
        source.replayable() as text,
    ):
        if corpus is not None:
            count = partial(
                count_words,
                text,
                executor=executor,
                learn_private=learn_private,
                memory_mb=memory_mb,
                min_documents=min_documents,
                progress=progress,
            )
            late = min(round(share * new_tokens), new_tokens - len(growth.parts))
            report = progress or (lambda stage, done, total: None)
            growth, counted = _learn(
                spec, growth, entries, count, new_tokens, late, executor.threads, report
            )
            facts["corpus"] = counted.record
            if late:
                spec = for_phrases(
                    structs.replace(spec, model=growth.model), [*history.terms(tok.history), *terms]
                )
                apart = {*glossary.term_ids(tok), *(token.id for token in spec.added_tokens)}
                apart.update(i for i, token in enumerate(spec.model.tokens) if token in entries)
                assert isinstance(spec.model, models.BPE)
                more = merged(
                    spec.model,
                    superword_merges(
                        spec.model, counted.phrases[""], late, apart, min_documents, report
                    ),
                )
                growth = Extension(more.model, [*growth.parts, *more.parts])
            if missing := new_tokens - len(growth.parts):
                raise shortfall_error(missing, new_tokens, withheld_hint(counted))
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
    count: Callable[..., Counted],
    new_tokens: int,
    late: int,
    threads: int,
    progress: Progress,
) -> tuple[Extension, Counted]:
    """The terms' tokens, then characters, then longer pieces. `late` places are left free."""
    new_tokens -= late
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
    if late or keeps_phrases(spec):
        limit["phrases"] = for_phrases(spec, ()) if late else None
        spec = for_words(spec, ())
    counted = count(with_whole_words(spec), **limit)
    words = counted.words[""]
    characters = add_characters(spec, characters_of([words], counted), free)
    spec = structs.replace(spec, model=characters.model)
    room = new_tokens - len(terms.parts) - len(characters.parts)
    pieces = (
        add_pieces(spec, words, room, len(old.model.tokens), counted.least_count, threads, progress)
        if is_unigram
        else add_merges(spec, words, room, unmade, counted.least_count, progress)
    )
    return Extension(pieces.model, [*terms.parts, *characters.parts, *pieces.parts]), counted
