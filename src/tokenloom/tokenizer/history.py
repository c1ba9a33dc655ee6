"""How a tokenizer came about: its training, and each edit since.

Provenance holds the last step under the name of its kind. As it is kept and stored, "earlier" lists
the steps before that, oldest first, so that no number of edits makes it any deeper.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from tokenloom.sealing import seal_within
from tokenloom.tokenizer.spec.validation import check_depth

_Id = Annotated[int, msgspec.Meta(ge=0)]


class CorpusFile(Struct, frozen=True):
    name: str
    size: int
    sha256: str


class Corpus(Struct, frozen=True):
    sha256: str
    files: tuple[CorpusFile, ...] = ()


class Trained(Struct, frozen=True):
    corpus: Corpus | None = None


class Edit(Struct, frozen=True, kw_only=True):
    # The fingerprint of the tokenizer that was edited.
    parent: str
    parent_vocab_size: _Id
    corpus: Corpus | None = None


class Extended(Edit, frozen=True):
    # For each new token, the parent's ids that spell it. A new character has its bytes, or the
    # unknown token, or nothing if the parent dropped it.
    old_pieces: list[list[_Id]]


class Pruned(Edit, frozen=True):
    # For each of the parent's ids.
    new_ids: list[_Id | None]


class Renamed(Edit, frozen=True):
    id: _Id
    old: str
    new: str


Step = Trained | Extended | Pruned | Renamed
KINDS: dict[str, type[Step]] = {
    "extended": Extended,
    "pruned": Pruned,
    "renamed": Renamed,
    "trained": Trained,
}


def steps(provenance: Mapping[str, Any]) -> Iterator[tuple[str, Step]]:
    """Newest first, each with its kind. They end at a record that is none of tokenloom's.

    Raises msgspec.ValidationError at a damaged one.
    """
    for record in reversed(_records(provenance)):
        if (kind := next((kind for kind in KINDS if kind in record), None)) is None:
            return
        yield kind, msgspec.convert(record[kind], KINDS[kind])


def codebooks(provenance: Mapping[str, Any], modality: str) -> Iterator[dict[str, Any]]:
    """As they are stored, newest first. Provenance is free-form, so any shape passes."""
    found: Any
    for found in reversed(_records(provenance)):
        for key in ("extended", "codebooks", modality):
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, dict):
            yield found


def options(provenance: Mapping[str, Any], name: str) -> Iterator[Any]:
    """What training and each extension were given for it, or None. Any shape passes here too."""
    for record in _records(provenance):
        found: Any = record.get("trained") or record.get("extended")
        for key in ("options", name):
            found = found.get(key) if isinstance(found, dict) else None
        yield found


def terms(provenance: Mapping[str, Any]) -> Iterator[str]:
    for found in options(provenance, "terms"):
        if isinstance(found, list):
            yield from (term for term in found if isinstance(term, str))


def corpora(provenance: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The records of those that training and each extension learned from, newest first."""
    for record, (kind, step) in zip(
        reversed(_records(provenance)), steps(provenance), strict=False
    ):
        if isinstance(step, Trained | Extended) and step.corpus:
            yield record[kind]["corpus"]


def followed_by(provenance: Mapping[str, Any], kind: str, facts: dict[str, Any]) -> dict[str, Any]:
    *earlier, last = _records(provenance)
    last.pop("saved_by", None)
    return _joined([*earlier, *filter(None, [last]), {kind: facts}])


def flat(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """As it is kept, from either form. What could not be read back is refused."""
    check_depth(joined := _joined(_records(provenance)), "provenance")
    return joined


def published(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """As it may be stored. Format 1 spelled out the patterns that a corpus was redacted with."""
    seal_within(result := copy.deepcopy(dict(provenance)))
    return result


def nested(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """With the parent's whole provenance as "earlier"."""
    result, *later = _records(provenance)
    for record in later:
        result = record | {"earlier": result}
    return result


def _records(provenance: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Oldest first, from either form."""
    records = [dict(provenance)]
    while isinstance(records[-1].get("earlier"), dict):
        records.append(dict(records[-1].pop("earlier")))
    listed = records[-1].get("earlier")
    if listed and isinstance(listed, list) and all(isinstance(each, dict) for each in listed):
        records += map(dict, reversed(records[-1].pop("earlier")))
    return records[::-1]


def _joined(records: list[dict[str, Any]]) -> dict[str, Any]:
    *earlier, last = records
    return last | {"earlier": earlier} if earlier else last
