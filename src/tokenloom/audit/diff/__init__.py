"""`diff`: what changes when one tokenizer takes another's place."""

from contextlib import suppress

from msgspec import structs

from tokenloom.arguments import whole_number
from tokenloom.audit.diff.models import gained_ids, model_changes
from tokenloom.audit.diff.replaying import replay
from tokenloom.audit.diff.results import Change, Diff, Side, Verdict
from tokenloom.audit.diff.settings import setting_changes
from tokenloom.audit.diff.special_tokens import special_token_changes
from tokenloom.audit.diff.vocabulary import compare_ids, id_changes, quoted_ids
from tokenloom.errors import UnsupportedError
from tokenloom.pipeline import CorpusLike, Progress, as_corpus
from tokenloom.pipeline.redaction.quoting import Quoter
from tokenloom.tokenizer import Tokenizer, require_tokenizer
from tokenloom.tokenizer.engine.settings import thread_count
from tokenloom.tokenizer.formats.sentencepiece.translation import as_plain_bpe, without_user_defined
from tokenloom.tokenizer.spec import Spec, decoders
from tokenloom.tokenizer.spec.models import BPE, SentencePiece


def diff(
    a: Tokenizer,
    b: Tokenizer,
    corpus: CorpusLike | None = None,
    *,
    examples: int = 5,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Diff:
    """Say whether `b` is identical to `a`, a compatible extension of it, or breaking, and why.

    With a corpus of texts or chats, also count those whose ids change. `examples` limits each list
    of tokens and of prompts. docs/diff.md defines the verdicts.
    """
    require_tokenizer("a", a)
    require_tokenizer("b", b)
    examples, threads = whole_number("examples", examples, 0), thread_count(threads)
    source = None if corpus is None else as_corpus(corpus)
    old, new = _beside(a.spec, b.spec), _beside(b.spec, a.spec)
    ids = compare_ids(old, new, examples)
    changes = [
        *id_changes(ids),
        *model_changes(old, new, ids),
        *special_token_changes(a, old, new),
        *setting_changes(old, _split_like(new, old)),
    ]
    if old is not a.spec or new is not b.spec:
        summary = (
            "One is a SentencePiece .model, compared as the tokenizer.json that gives its ids. "
            "The two formats decode unknown and control tokens, and leading spaces, differently."
        )
        changes.append(Change("format", False, summary))
    if not changes and a.fingerprint != b.fingerprint:
        changes.append(Change("model", True, "The fingerprints differ, so ids may."))
    if a.vocab_size != b.vocab_size and not (ids.added.count or _verdict(changes) == "breaking"):
        summary = "The number of unused ids after the last token changed."
        changes.append(Change("ids", b.vocab_size < a.vocab_size, summary))
    replayed = uses = None
    quoter = Quoter(None if source is None else source.private_patterns)
    if source is not None:
        gained = None if _verdict(changes) == "breaking" else gained_ids(old, new)
        replayed, harms, uses = replay(a, b, source, gained, quoter, examples, threads, progress)
        changes += harms

    def quote(side: int, id_: int, token: str) -> str:
        text = (a, b)[side].token_bytes(id_).decode(errors="replace")
        shown = quoter.token(text, 0 if uses is None else int(uses[side, id_]))
        return token if shown == text else shown

    changes.sort(key=lambda change: not change.breaking)
    sides = Side(a.fingerprint, a.vocab_size), Side(b.fingerprint, b.vocab_size)
    return Diff(_verdict(changes), tuple(changes), *sides, quoted_ids(ids, quote), replayed)


def _beside(spec: Spec, other: Spec) -> Spec:
    """Editing and converting turn a .model into plain BPE, so it is compared in that form."""
    # The translation has decoders of its own, which would hide any but SentencePiece's.
    usual = [type(step) for step in spec.decoders or ()] == [decoders.SentencePiece]
    if usual and isinstance(spec.model, SentencePiece) and isinstance(other.model, BPE):
        with suppress(UnsupportedError):
            return as_plain_bpe(spec, spec.model)
    return spec


def _split_like(spec: Spec, other: Spec) -> Spec:
    """The splits for the same user-defined pieces follow the vocabulary, and are no setting."""
    if spec.splitters != other.splitters:
        (whole, bare), (others, other_bare) = map(without_user_defined, (spec, other))
        if (whole, bare.splitters) == (others, other_bare.splitters):
            return structs.replace(spec, splitters=other.splitters)
    return spec


def _verdict(changes: list[Change]) -> Verdict:
    if any(change.breaking for change in changes):
        return "breaking"
    return "compatible" if changes else "identical"
