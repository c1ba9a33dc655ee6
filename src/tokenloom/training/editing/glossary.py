"""Terms as entries of a published model, under a pipeline that cannot be changed."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer, history
from tokenloom.tokenizer.spec import PostProcessor, Spec, models
from tokenloom.tokenizer.spec.byte_level import from_byte_level
from tokenloom.training.editing.new_tokens import (
    Extension,
    affixes_of,
    merged,
    model_alone,
    space_marker,
    split_at_marker,
    with_characters,
    with_tokens,
)
from tokenloom.training.editing.parents import subword_model
from tokenloom.training.reaching import merges_to, missing_characters
from tokenloom.training.terms import require_well_formed


class TermCutter:
    """Cuts a term into the words that the model is given. `sees_words` if those are plain ones."""

    def __init__(self, spec: Spec) -> None:
        model = subword_model(spec)
        is_wordpiece = isinstance(model, models.WordPiece)
        self._cutter = _word_cutter(spec if is_wordpiece else split_at_marker(spec))
        self._lead = len(_cut_words(self._cutter, "a"))
        cuts_at_spaces = len(_cut_words(self._cutter, "a a")) > self._lead
        self.sees_words = cuts_at_spaces and not affixes_of(model)[1]

    def forms(self, term: str) -> tuple[list[str | int], list[str | int]]:
        """Bare, and after a space."""
        return _cut_words(self._cutter, term), _cut_words(self._cutter, "a " + term)[self._lead :]


def entries_for(terms: Sequence[str], spec: Spec) -> list[str]:
    """The word that each term is to the model, bare and after a space."""
    if not terms:
        return []
    cutter, entries = TermCutter(spec), []
    for term in terms:
        require_well_formed(term)
        if not cutter.sees_words:
            raise InputError(
                f"The term {term!r:.80} cannot be one token: this tokenizer's model is not given "
                "plain words. Extend it with a corpus that uses the term."
            )
        for words in cutter.forms(term):
            entries.append(_only_word(term, words, spec))
    return list(dict.fromkeys(entries))


def add_entries(spec: Spec, entries: Sequence[str]) -> Extension:
    model = subword_model(spec)
    if not entries:
        return Extension(model, [])
    if isinstance(model, models.BPE):
        alphabet = add_alphabet(spec, entries)
        assert isinstance(alphabet.model, models.BPE)
        rest = merged(alphabet.model, merges_to(entries, alphabet.model, spec))
        return Extension(rest.model, [*alphabet.parts, *rest.parts])
    known = set(model.tokens)
    new = [entry for entry in entries if entry not in known]
    return Extension(with_tokens(model, new), list(map(model_alone(spec).encode, new)))


def add_alphabet(spec: Spec, entries: Sequence[str]) -> Extension:
    assert isinstance(spec.model, models.BPE)
    return with_characters(spec.model, missing_characters(spec.model, entries))


def require_honoured(terms: Iterable[str], parent: Tokenizer, tok: Tokenizer) -> None:
    for term in terms:
        before, after = (one.encode(term, add_special_tokens=False) for one in (parent, tok))
        was_lost = tok.spec.model.unk_id in before
        survives = was_lost or tok.decode(after) in (term, parent.decode(before))
        if len(after) != 1 or after[0] == tok.spec.model.unk_id or not survives:
            raise InputError(
                f"The term {term!r:.80} cannot be one token that decodes to itself: it would be "
                f"{[tok.id_to_token(i) for i in after]!r:.200}. Leave it out."
            )


def term_ids(tok: Tokenizer) -> set[int]:
    """The tokens of all the terms that it has been given, bare and after a space."""
    texts = (text for term in history.terms(tok.history) for text in (term, "a " + term))
    return {i for text in texts for i in tok.encode(text, add_special_tokens=False)[-1:]}


def _word_cutter(spec: Spec) -> Tokenizer:
    """With this model the engine neither respells words nor cuts them any further."""
    return Tokenizer(
        structs.replace(spec, model=models.WordLevel(("",), 0), framing=PostProcessor())
    )


def _cut_words(cutter: Tokenizer, text: str | bytes) -> list[str | int]:
    """An added token comes as its id."""
    pieces = cutter.engine.pre_tokenize(text, parse_special=True)
    return [p if isinstance(p, int) else p.decode(errors="replace") for p in pieces]


def _only_word(term: str, words: Sequence[str | int], spec: Spec) -> str:
    texts = [word for word in words if isinstance(word, str)]
    if len(texts) < len(words):
        added = next(token.content for token in spec.added_tokens if token.id in words)
        raise InputError(
            f"The term {term!r:.80} holds the added token {added!r:.80}, which is matched first. "
            "Leave the term out, or rename that token."
        )
    if len(texts) != 1:
        shown = [_text_of(word, spec).decode(errors="replace") for word in texts]
        raise InputError(
            f"The term {term!r:.80} cannot be one token: this tokenizer cuts it into "
            f"{shown!r:.200} before its model runs. Give those pieces as terms."
        )
    return texts[0]


def _text_of(entry: str, spec: Spec) -> bytes:
    if spec.is_byte_level:
        return from_byte_level(entry) or b""
    return entry.replace(space_marker(spec) or " ", " ").encode()


def merges_make_every_word(spec: Spec) -> bool:
    """If not, `ignore_merges` wakes an entry that can be a word, but that merging never makes."""
    entries = {i: entry for i, entry in enumerate(spec.model.tokens) if entry}
    batch = model_alone(spec).encode_batch(entries.values())
    cutter = _word_cutter(spec)
    sides = [b"", b"a", b"1", b".", b"\n", *(t.content.encode() for t in spec.added_tokens[:1])]
    return not any(
        entry in _cut_words(cutter, side + _text_of(entry, spec) + side)
        for row, (token_id, entry) in enumerate(entries.items())
        if batch[row].tolist() != [token_id]
        for side in sides
    )
