"""Glossary terms as the vocabulary of a new tokenizer spells them."""

from collections.abc import Iterable

from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import Spec, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import to_byte_level
from tokenloom.training.counting import without_added_tokens

# In bytes. Merges make a term through a chain of ever longer tokens, which grows as its square.
LONGEST_TERM = 1024


def entries_for(terms: Iterable[str], spec: Spec) -> list[str]:
    """Each term's entries, bare and after a space, under a pipeline that we train."""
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
            if len(pieces) != 1:
                raise _cut_term_error(text, [piece.decode() for piece in pieces])
            if (normalized := pieces[0].decode()) != text:
                raise InputError(
                    f"The term {term!r:.80} would not survive decoding: the normalization makes it "
                    f"{normalized.strip()!r:.80}. Give that as the term, or drop the normalization."
                )
            entries.append(to_byte_level(pieces[0]) if byte_level else normalized)
    return list(dict.fromkeys(entries))


def require_well_formed(term: str) -> None:
    if len(term.encode()) > LONGEST_TERM:
        raise InputError(f"The term {term!r:.80} has over {LONGEST_TERM:,} bytes. Leave it out.")
    if term != term.strip():
        raise InputError(f"The term {term!r:.80} starts or ends with white space. Remove that.")


def _cut_term_error(text: str, pieces: list[str]) -> InputError:
    return InputError(
        f"The term {text!r:.80} cannot be one token: the split pattern cuts it into "
        f"{pieces!r:.200}. Give those pieces as terms, or choose a pattern that leaves it whole."
    )
