"""Glossary terms as the vocabulary of a new tokenizer spells them."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.patterns import published, term_lists
from tokenloom.tokenizer.spec import Spec, models, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import to_byte_level
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.pre_tokenizers import PreTokenizer, Split
from tokenloom.training.counting import without_added_tokens

# In bytes. Merges make a term through a chain of ever longer tokens, which grows as its square.
LONGEST_TERM = 1024


def keeping_whole(
    steps: tuple[PreTokenizer, ...], terms: Sequence[str], earlier: Sequence[PreTokenizer] = ()
) -> tuple[PreTokenizer, ...]:
    """The pre-tokenizers of a new BPE, changed so that each term that they cut is one word.

    So is each that `earlier` steps isolated, since its merges work only where it stands alone.
    """
    splits = (step for step in earlier if isinstance(step, Split))
    cut = [term for split in splits for term in term_lists.isolated_by(split.pattern.source)]
    if not (terms or cut):
        return steps
    engine = Tokenizer(Spec(models.WordLevel(("",), unk_id=0), splitters=steps)).engine
    for term in terms:
        require_well_formed(term)
    cut += [t for t in terms if any(len(engine.pre_tokenize(text)) > 1 for text in (t, " " + t))]
    if not cut:
        return steps

    def passing(source: str) -> Pattern:
        return Pattern(term_lists.passing(cut, source))

    changed: list[PreTokenizer] = [Split(Pattern(term_lists.isolating(cut)))]
    for step in steps:
        match step:
            case Split(pattern):
                changed.append(structs.replace(step, pattern=passing(pattern.source)))
            case pre_tokenizers.Digits():
                changed.append(Split(passing(published.ONE_DIGIT)))
            case pre_tokenizers.ByteLevel(use_regex=True):
                changed += [Split(passing(published.GPT2)), pre_tokenizers.ByteLevel()]
            case _:
                changed.append(step)
    return tuple(changed)


def entries_for(terms: Iterable[str], spec: Spec) -> list[str]:
    """Each term's entries, bare and after a space, under steps from `keeping_whole`."""
    engine = Tokenizer(without_added_tokens(spec)).engine
    byte_level = isinstance(spec.splitters[-1], pre_tokenizers.ByteLevel)
    entries = []
    for term in terms:
        require_well_formed(term)
        if special := [t.content for t in spec.added_tokens if t.content in term]:
            raise InputError(
                f"The term {term!r:.80} holds the special token {special[0]!r:.80}. "
                "Remove one of them."
            )
        for text in (term, " " + term):
            pieces = [piece for piece in engine.pre_tokenize(text) if isinstance(piece, bytes)]
            if (normalized := b"".join(pieces).decode()) != text:
                raise InputError(
                    f"The term {term!r:.80} would not survive decoding: the normalization makes it "
                    f"{normalized.strip()!r:.80}. Give that as the term, or drop the normalization."
                )
            entries.append(to_byte_level(text.encode()) if byte_level else text)
    return list(dict.fromkeys(entries))


def require_well_formed(term: str) -> None:
    if len(term.encode()) > LONGEST_TERM:
        raise InputError(f"The term {term!r:.80} has over {LONGEST_TERM:,} bytes. Leave it out.")
    if term != term.strip():
        raise InputError(f"The term {term!r:.80} starts or ends with white space. Remove that.")
