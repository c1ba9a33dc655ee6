"""What `find` looks for: texts as the tokenizer stores them, runs of ids, or records' ids."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from tokenloom.arguments import is_many, is_whole, one_or_many, whole_number
from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import decoders, models, normalizers, pre_tokenizers

Ids = NDArray[Any]
# On each side of a match.
_SNIPPET_BYTES, _SNIPPET_IDS = 40, 10
# The first ids of what is decoded may be spelled as the start of a text.
_SETTLING_IDS = 16

_log = logging.getLogger("tokenloom")


class Texts:
    """Each is sought as it is written, and as it would come back from the tokenizer."""

    def __init__(self, tok: Tokenizer, given: Any) -> None:
        self._tok = tok = _with_decoder(tok)
        self.asked = _listed("text", given)
        self._forms: list[list[bytes]] = []
        blurred = []
        for number, text in enumerate(self.asked, 1):
            name = "the text" if len(self.asked) == 1 else f"text {number:,}"
            written, stored, is_blurred = _forms(tok, text, name)
            self._forms.append([stored] if stored in written else [stored, written])
            blurred += [name] * is_blurred
        if blurred:
            _log.warning(
                "The tokenizer drops or replaces characters of %s%s, so hits may be wrong or "
                "missing. Check the snippets, or search for a part without them.",
                blurred[0],
                f" and {len(blurred) - 1:,} more" if blurred[1:] else "",
            )
        if any(_may_lose_an_end(tok, forms[0]) for forms in self._forms):
            _log.warning(
                "The tokenizer drops white space at the ends of a document. To find a text there "
                "too, leave out the white space at its own ends."
            )
        # Such rules could reach from one document into the next.
        self._rewrites = any(isinstance(s, decoders.Denormalize) for s in tok.spec.decoders or ())
        # Twice the bytes, since a control token may have no text.
        self.reach = 2 * max(len(form) for forms in self._forms for form in forms) + _SETTLING_IDS

    def possible(self, ids: Ids, among: Iterable[int]) -> list[int]:
        """Those that the documents of these ids may hold."""
        if self._rewrites:
            return list(among)
        text = self._tok.decode_bytes(ids)
        return [n for n in among if any(form in text for form in self._forms[n])]

    def search(self, ids: Ids, among: Iterable[int]) -> tuple[Counter[int], str]:
        """How often one document's ids hold each, and the text around the first match."""
        text, spans = self._tok.decode_bytes(ids), []
        counts: Counter[int] = Counter()
        for number in among:
            for form in self._forms[number]:
                if (at := text.find(form)) >= 0:
                    counts[number] = max(counts[number], text.count(form, at))
                    spans.append((at, at + len(form)))
        if not spans:
            return counts, ""
        start, stop = min(spans)
        around = text[max(0, start - _SNIPPET_BYTES) : stop + _SNIPPET_BYTES]
        return counts, around.decode(errors="ignore")


class Runs:
    """Each is ids that follow one another."""

    def __init__(self, tok: Tokenizer | None, given: Any, vocab_size: int) -> None:
        self._tok = tok
        runs = _listed("token_ids", given)
        runs = [_listed("token_ids", run) for run in runs] if any(map(is_many, runs)) else [runs]
        self.asked = [
            tuple(whole_number("token_ids", id_, 0, vocab_size - 1) for id_ in run) for run in runs
        ]
        self.reach = max(map(len, self.asked)) + _SNIPPET_IDS

    def possible(self, ids: Ids, among: Iterable[int]) -> list[int]:
        return [n for n in among if len(self._starts(ids, n))]

    def search(self, ids: Ids, among: Iterable[int]) -> tuple[Counter[int], str]:
        found = {n: starts for n in among if len(starts := self._starts(ids, n))}
        counts = Counter({n: len(starts) for n, starts in found.items()})
        if not found or self._tok is None:
            return counts, ""
        start, stop = min((at[0], at[0] + len(self.asked[n])) for n, at in found.items())
        return counts, self._tok.decode(ids[max(0, start - _SNIPPET_IDS) : stop + _SNIPPET_IDS])

    def _starts(self, ids: Ids, number: int) -> NDArray[np.intp]:
        run = self.asked[number]
        starts = np.flatnonzero(ids[: max(0, len(ids) - len(run) + 1)] == run[0])
        for offset in range(1, len(run)):
            if not len(starts := starts[ids[starts + offset] == run[offset]]):
                break
        return starts


class RecordIds:
    """A number stands for its digits, as which a dataset stores it."""

    def __init__(self, tok: Tokenizer | None, given: Any) -> None:
        self._tok = tok
        self.asked = _listed("record_id", given)
        if wrong := [id_ for id_ in self.asked if not (isinstance(id_, str) or is_whole(id_))]:
            raise InputError(f"record_id has {wrong[0]!r:.80}. Give strings or whole numbers.")
        self.numbers = {str(id_): number for number, id_ in enumerate(self.asked)}

    def snippet(self, opening: Callable[[], Ids]) -> str:
        """Without a tokenizer no ids are read, so a URL's shard is not fetched."""
        return self._tok.decode(opening(), skip_special_tokens=True) if self._tok else ""


def _listed(name: str, given: Any) -> list[Any]:
    if not (values := one_or_many(given)):
        raise InputError(f"{name} is empty. Give at least one to find.")
    return values


def _forms(tok: Tokenizer, text: object, name: str) -> tuple[bytes, bytes, bool]:
    """As written, as stored, and whether storing loses more than case and spacing.

    Messages do not quote it, since what is sought is often a secret.
    """
    if not isinstance(text, str | bytes):
        raise InputError(
            f"Cannot find {name}, whose type is {type(text).__name__}. Give a string, or use "
            "token_ids= or record_id=."
        )
    if not text:
        raise InputError(f"Cannot find {name}, which is empty. Give at least one character.")
    written = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    whole = written.decode(errors="ignore")
    stored, unknown = _stored(tok, whole, name) if whole else ("", False)
    if stored == whole and (isinstance(text, bytes) or whole == text):
        return written, written, False
    if whole.encode() != written:
        raise InputError(f"Cannot find {name}, which is not UTF-8. Give whole characters.")
    is_same = "".join(stored.casefold().split()) == "".join(whole.casefold().split())
    return written, stored.encode(), unknown or not is_same


def _stored(tok: Tokenizer, text: str, name: str) -> tuple[str, bool]:
    """What it becomes within a document, and whether some of that is the unknown token."""
    model, core = tok.spec.model, text.strip()
    ids = tok.encode(core, add_special_tokens=False)
    # The text need not begin or end where a word does.
    stored = tok.decode(ids).strip().removesuffix(getattr(model, "end_suffix", ""))
    # A tokenizer may treat white space at the ends of a text as it treats no other.
    within = tok.decode(tok.encode(f"a{text}a", add_special_tokens=False))
    before, after = text.split(core, 1) if core else (text, "")
    stored = before * (before + stored in within) + stored + after * (stored + after in within)
    unknown = model.unk_id in ids and stored != text
    if stored == text or tok.decode([id_ for id_ in ids if id_ != model.unk_id]).strip():
        return stored, unknown
    # What has no token of its own may still be part of one.
    known = set(tok.engine.vocabulary.ids.values()) - {model.unk_id}
    if unknown and any(core.encode() in tok.token_bytes(id_) for id_ in known):
        return text, False
    other = f", or for the unknown token with --token-ids {model.unk_id}" if unknown else ""
    raise InputError(
        f"Cannot find {name}: the tokenizer does not store it. Search for words near it{other}."
    )


def _may_lose_an_end(tok: Tokenizer, stored: bytes) -> bool:
    if stored == stored.strip():
        return False
    alone = tok.decode_bytes(tok.encode(stored.decode(errors="ignore"), add_special_tokens=False))
    return stored not in alone and stored.strip() in alone


def _with_decoder(tok: Tokenizer) -> Tokenizer:
    """Without one it would put a space at every token edge, so the usual one stands in."""
    spec = tok.spec
    if spec.decoders is not None:
        return tok
    steps: list[decoders.Decoder] = []
    if prefix := getattr(spec.model, "continuing_prefix", ""):
        steps.append(decoders.WordPiece(prefix, cleanup=False))
    elif suffix := getattr(spec.model, "end_suffix", ""):
        steps.append(decoders.EndOfWord(suffix))
    elif isinstance(spec.model, models.WordLevel):
        return tok
    for step in (*spec.normalizers, *spec.splitters):
        if isinstance(step, pre_tokenizers.Metaspace):
            steps.append(decoders.Metaspace(step.replacement, step.prepend_scheme))
        elif isinstance(step, pre_tokenizers.ByteLevel | normalizers.ByteLevel):
            steps.append(decoders.ByteLevel())
    if getattr(spec.model, "byte_fallback", False):
        steps.append(decoders.ByteFallback())
    return Tokenizer(structs.replace(spec, decoders=tuple(steps)))
