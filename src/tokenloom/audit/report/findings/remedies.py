"""What to do about each fault: the mildest change that a trial shows to help, or else nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from tokenloom.audit.figures import counted, percent, whole
from tokenloom.audit.report.extendable import term_test
from tokenloom.audit.report.findings.commands import each
from tokenloom.audit.report.findings.trials import LEAST_VOCABULARY, Trial, Trials
from tokenloom.audit.report.results import OTHERS, UNLABELLED, Remedy, TokenizerReport, Word
from tokenloom.audit.report.tokens import PLAIN, subject_of
from tokenloom.audit.report.words import glossary_of
from tokenloom.errors import TokenloomError
from tokenloom.pipeline.redaction.quoting import quoted
from tokenloom.pipeline.steps.dedup import Deduplicate
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import models
from tokenloom.training.editing import extend
from tokenloom.training.editing.dropping import dropping_order, named_ids
from tokenloom.training.editing.glossary import term_ids
from tokenloom.training.editing.parents import editable_spec

# The share of a fault that a remedy must remove, and the share of all tokens that it must save.
_MOST_OF_IT, _WORTH_A_CHANGE = 0.5, 0.1
_LEAST_SAVING = 0.001
_MOST_DROPPED = 20
_MIN_DOCUMENTS = 3
_AMPLE_USES, _AMPLE_SHARE = 10, 0.85
# The options of `train` that shape a vocabulary whatever its corpus, with their flags.
_SHAPING = {
    "special_tokens": "--special-token",
    "terms": "--term",
    "model": "--model",
    "pattern": "--pattern",
    "digits": "--digits",
    "normalization": "--normalization",
    "reserved": "--reserved",
    "max_token_length": "--max-token-length",
    "end_of_word": "--end-of-word",
    "superwords": "--superwords",
}
_RESTATED = {*_SHAPING, "vocab_size", "learn_private", "min_documents"}


def for_unknown_text(trials: Trials, tok: TokenizerReport) -> Remedy:
    before = trials.figures(trials.subject.tok)
    if before.unknown_tokens and (trial := trials.extended):
        after = trials.figures(trial.tok)
        if (gone := 1 - after.unknown_tokens / before.unknown_tokens) >= _MOST_OF_IT:
            advice = f"Add tokens for what is missing, to be rid of {_about(gone)} of them"
            if after.lost_characters > _MOST_OF_IT * before.lost_characters:
                kept = "Most lost characters will stay lost, since the tokenizer rewrites them."
                advice = f"{kept} {advice}"
            return _extend(trial, advice, gone)
    why = "New tokens would not mend most of that"
    if tok.overall.loss.unknown_tokens and not before.unknown_tokens:
        why = "They are too rare to try new tokens on"
    return _train(trials, f"{why}. Train a vocabulary that loses nothing", "lossless", 1)


def for_rewritten_text(trials: Trials, tok: TokenizerReport) -> Remedy:
    advice = "New tokens cannot undo that. For exact text, train a lossless vocabulary"
    return _train(trials, advice, "lossless", 1)


def for_personal_data(trials: Trials, tok: TokenizerReport) -> Remedy:
    advice = "If they are real, train again on redacted text"
    redacting = () if trials.corpus.redacts else ("--redact", "all")
    return _train_again(trials, advice, "redacted", *redacting)


def for_suspicious_tokens(trials: Trials, tok: TokenizerReport) -> Remedy:
    screening, origin, subject = trials.screening, trials.origin, trials.subject
    listed = [one.id for one in tok.suspicious.tokens if screening.may_be_shown(one.id)]
    has_tried = (origin.options or {}).get("min_documents", 1) >= _MIN_DOCUMENTS
    is_rare = [one.documents < _MIN_DOCUMENTS for one in tok.suspicious.tokens]
    can_repeat = origin.learned_here and origin.options and not has_tried and any(is_rare)
    if listed and (len(listed) == tok.suspicious.count <= _MOST_DROPPED or not can_repeat):
        ids = filter(screening.may_be_shown, screening.to_drop(listed))
        if _can_drop(subject.tok, names := [_name_of(trials, id_) for id_ in ids]):
            gain = len(listed) / tok.suspicious.count
            which = f"{whole(len(listed))} of them" if gain < 1 else "them"
            advice = f"If your text has no need of them and no model has the ids yet, drop {which}"
            return Remedy(advice, "prune", each("--drop", names), "cleaned", gain=gain)
    options: tuple[str, ...] = ()
    if any(one.reason != "private" for one in tok.suspicious.tokens):
        if has_tried or not any(is_rare) or tok.overall.documents < _MIN_DOCUMENTS:
            return Remedy("They cannot be dropped, so only other training text would help.")
        options = ("--min-documents", str(_MIN_DOCUMENTS))
        options += () if trials.corpus.step(Deduplicate) else ("--dedup", "exact")
    advice = "Train again without private values"
    if options:
        advice = "Train again, on the words that several different documents hold"
    return _train_again(trials, advice, "cleaned", *options)


def for_dear_text(trials: Trials, tok: TokenizerReport) -> Remedy:
    return _by_learning(
        trials, lambda one: trials.figures(one).tokens, "the tokens", _WORTH_A_CHANGE
    )


def for_byte_fallback(trials: Trials, tok: TokenizerReport) -> Remedy:
    return _by_learning(trials, lambda one: trials.figures(one).byte_tokens, "the byte tokens")


def for_dear_indentation(trials: Trials, tok: TokenizerReport) -> Remedy:
    return _by_learning(trials, trials.tokens_per_indent, "the tokens for indents")


def for_unfair_cost(trials: Trials, tok: TokenizerReport) -> Remedy:
    names, sizes = {g.name for g in tok.languages}, {g.documents for g in tok.languages}
    is_parallel = len(sizes) == 1 and trials.corpus.is_files and not names & {UNLABELLED, OTHERS}
    was_fair = "fairness" in trials.subject.tok.history.get("trained", ())
    if trials.origin.learned_here and (was_fair or not is_parallel):
        return Remedy("It learned from this very text, so the dear languages need more of theirs.")
    if not is_parallel:
        return _train(trials, "Train a vocabulary on all these languages", "multilingual")
    return _train(trials, "Train a vocabulary that evens out the cost", "fair", corpus="parallel")


def for_split_terms(trials: Trials, tok: TokenizerReport) -> Remedy:
    assert tok.glossary
    old, before = trials.subject.tok, tok.glossary.coverage
    terms = [term for term in trials.terms if quoted(term) == term and term == term.strip()]
    takes, unknown = term_test(old), old.spec.model.unk_id
    lacking = {t.text: t.intact for t in tok.glossary.terms if t.tokens != 1 or not t.intact}
    # A term that the normalizer changes would not be intact as one token either.
    wanted = [t for t in terms if t in lacking and (lacking[t] or unknown in old.encode(t))]
    added = list(filter(takes, wanted))

    def coverage(new: Tokenizer) -> float:
        return glossary_of(subject_of("", new), trials.terms).coverage

    with suppress(TokenloomError):
        if added and (after := coverage(extend(old, terms=added, threads=1))) > before:
            advice = f"Add {counted(len(added), 'term')}, to cover {percent(after)}"
            if after < 1:
                advice = f"It cuts or changes some, which only a new vocabulary can hold. {advice}"
            gain = (after - before) / (1 - before)
            return Remedy(advice, "extend", each("--term", added), "glossary", gain=gain)
    if (trial := trials.trained_with(terms)) and (after := coverage(trial.tok)) > before:
        advice = f"New tokens cannot hold the rest. Train a vocabulary that covers {percent(after)}"
        options = ("--vocab-size", str(trial.size), *each("--term", terms))
        gain = (after - before) / (1 - before)
        return Remedy(advice, "train", options, "with-glossary", "learned", gain)
    return Remedy("Neither new tokens nor a new vocabulary would cover more.")


def for_split_words(trials: Trials, words: list[Word]) -> Remedy:
    old, terms = trials.subject.tok, [word.text for word in words]
    with suppress(TokenloomError):
        new = extend(old, terms=terms, threads=1)
        saving = 1 - trials.tokens_of_sample(new) / trials.tokens_of_sample(old)
        if saving >= _LEAST_SAVING:
            advice = f"Give the worst a token each, to save about {percent(saving)} of all tokens"
            return Remedy(advice, "extend", each("--term", terms), "words", gain=saving)
    return Remedy("A token for each would save next to nothing, as they stand in this text.")


def for_long_documents(trials: Trials, tok: TokenizerReport) -> Remedy:
    if tok.modalities:
        return Remedy("Give each record fewer or smaller parts.")
    if (tok.context or 0) <= trials.subject.tok.count(""):
        return Remedy("No text fits beside the tokens that frame it, so cutting cannot help.")
    return Remedy("Cut them to fit", "chunk", ("--max-tokens", str(tok.context)), None, "read", 1)


def for_unused_tokens(trials: Trials, tok: TokenizerReport) -> Remedy:
    old, uses = trials.subject.tok, trials.uses.tolist()
    try:
        order = dropping_order(editable_spec(old), uses, term_ids(old))
    except TokenloomError:
        return Remedy("This kind of tokenizer cannot be pruned.")
    spare = len(list(takewhile(lambda id_: not uses[id_], order)))
    if (gain := spare / tok.vocabulary.unused) < _WORTH_A_CHANGE:
        return Remedy("Pruning cannot help: they are bytes, characters or parts of used tokens.")
    size = sum(old.id_to_token(id_) is not None for id_ in range(len(uses))) - spare
    advice = f"If it is typical of your text, drop the {whole(spare)} that nothing needs"
    return Remedy(advice, "prune", ("--vocab-size", str(size)), "pruned", "learned", gain)


def _by_learning(
    trials: Trials, cost: Callable[[Tokenizer], float], what: str, enough: float = _MOST_OF_IT
) -> Remedy:
    """`extend` if that saves `enough` of the cost, or else whichever saves more."""
    if not (before := cost(trials.subject.tok)):
        return Remedy("That is too little of the corpus to earn tokens. Collect more such text.")

    def gain(trial: Trial | None) -> float:
        return 1 - cost(trial.tok) / before if trial else 0

    by_extending = gain(trials.extended)
    by_training = gain(trials.trained) if by_extending < enough else 0
    best = max(by_extending, by_training)
    if best < _WORTH_A_CHANGE:
        return Remedy("Tried on the sample, neither new tokens nor a new vocabulary helped.")
    saves = f"to save {_about(best)} of {what}"
    if trials.extended and best == by_extending:
        return _extend(trials.extended, f"Add tokens for this text, {saves}", best)
    return _train(trials, f"Train a vocabulary for this text, {saves}", "retrained", best)


def _about(share: float) -> str:
    return "nearly all" if share > 0.99 else f"about {percent(share)}"


def _extend(trial: Trial, advice: str, gain: float) -> Remedy:
    return Remedy(advice, "extend", ("--new-tokens", str(trial.size)), "extended", "learned", gain)


def _train(
    trials: Trials,
    advice: str,
    out: str,
    gain: float | None = None,
    corpus: Literal["learned", "parallel"] = "learned",
) -> Remedy:
    if not trials.trained:
        return Remedy("Only a new vocabulary would help, and this corpus cannot train one.")
    return Remedy(advice, "train", ("--vocab-size", str(trials.trained.size)), out, corpus, gain)


def _train_again(trials: Trials, advice: str, out: str, *options: str) -> Remedy:
    """As the tokenizer was trained, if that is on record, and no larger than is sure to fill."""
    kinds, uses = trials.subject.kinds, trials.uses
    longer = (kinds == PLAIN) & np.array([len(data) > 1 for data in trials.subject.spellings])
    spread = longer & trials.screening.spread
    recorded = trials.origin.options
    if recorded is None:
        size = min(trials.trained.size if trials.trained else 0, int(spread.sum()) // 2)
        size = max(size, LEAST_VOCABULARY)
        return Remedy(advice, "train", (*options, "--vocab-size", str(size)), out, "learned")
    last = uses[spread][-max(len(uses) // 10, 1) :]
    is_ample = spread.sum() > _AMPLE_SHARE * longer.sum() and np.median(last) >= _AMPLE_USES
    size = len(uses)
    if not (is_ample or trials.origin.held_out):
        size -= int(longer.sum() - _AMPLE_SHARE * spread.sum())
    if recorded.keys() - _RESTATED:
        advice += ", and add your other options"
    options += (*_flags(recorded), "--vocab-size", str(size))
    return Remedy(advice, "train", options, out, "learned")


def _flags(recorded: dict[str, Any]) -> Iterator[str]:
    for name, flag in _SHAPING.items():
        value = recorded.get(name, [])
        values = value if isinstance(value, list) else [value]
        yield from each(flag, (one for one in values if quoted(str(one)) == str(one)))


def _can_drop(tok: Tokenizer, names: list[str]) -> bool:
    # Bytes can spell any token, which spares a large vocabulary the test.
    if not (tok.spec.is_byte_level and isinstance(tok.spec.model, models.BPE)):
        try:
            named_ids(editable_spec(tok), names, term_ids(tok))
        except TokenloomError:
            return False
    return bool(names)


def _name_of(trials: Trials, id_: int) -> str:
    """As `prune` takes it, and as a terminal can show it."""
    tok, text = trials.subject.tok, trials.subject.text_of(id_)
    return text if tok.spec.is_byte_level and text.isprintable() else str(tok.id_to_token(id_))
