"""Backs a prompt off to the ids that no continuation can change.

Each step of the pipeline holds back what it cannot yet decide, and passes on the rest as a text
that may go on: the start of an added token, a character that a mark may join, the piece that a
pattern has not finished, and the end of that piece which a longer token may cover.
"""

import functools
from collections.abc import Sequence
from itertools import chain, takewhile

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.tokenizer.engine.compiling.spelling import drops_characters, spelling_of
from tokenloom.tokenizer.engine.healing import endings
from tokenloom.tokenizer.engine.healing.healed import Ending, Healed, Lexicon
from tokenloom.tokenizer.engine.healing.words import refuse, scanners_of
from tokenloom.tokenizer.spec import AddedToken, Spec, models, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import from_byte_level
from tokenloom.tokenizer.spec.vocabulary import (
    SPACE_MARKER,
    byte_fallback_ids,
    control_pieces,
    ids_around_text,
)

Pieces = Sequence[bytes | int]


class Healer:
    """Compares text and tokens as the model reads them: in bytes, with a space for its marker."""

    def __init__(self, kernel: _kernel.Engine, spec: Spec, control: Sequence[bool]) -> None:
        self._kernel, self._spec = kernel, spec
        self._as_bytes = spelling_of(spec).as_bytes
        self._byte_level = spec.is_byte_level
        _check_model(spec, self._as_bytes)
        self._scanners = scanners_of(spec)
        self._joins = endings.joins_characters(spec)
        self._whole_words = isinstance(spec.model, models.WordPiece)
        markers = (s.replacement for s in spec.splitters if isinstance(s, pre_tokenizers.Metaspace))
        self._marker = " " if self._byte_level else next(markers, SPACE_MARKER)
        self._lead = len(kernel.normalize("0"))
        self._rewritings = functools.lru_cache(maxsize=1024)(endings.rewritings)
        self._added = {token.id: token for token in _matched_whole(spec)}
        self._lexicon = Lexicon(self._spellings(), control, spec.model.unk_id, self._whole_words)
        lacking = (byte for byte in range(256) if not self._lexicon.exactly(bytes([byte])))
        self._dropped = bytes(lacking if self._as_bytes else ())
        self._openings = [self._openings_of(parse_special) for parse_special in (False, True)]

    def heal(self, text: str | bytes, framed: bool, parse_special: bool) -> Healed:
        text = _as_unicode(text)
        pieces = self._kernel.pieces(text, parse_special)
        cluster, rewritings = self._last_cluster(text, pieces)
        firm = text[: self._firm_end(text, cluster if rewritings else len(text), parse_special)]
        firm_pieces = pieces if firm == text else self._kernel.pieces(firm, parse_special)
        ids, unsettled = self._settled(firm, firm_pieces, parse_special)
        firm_size = len(self._joined(firm_pieces))
        done = firm_size - unsettled

        @functools.cache
        def rest_up_to(end: int) -> bytes:
            some = pieces if end == len(text) else self._kernel.pieces(text[:end], parse_special)
            return self._joined(some)[done:]

        rest, control = rest_up_to(len(text)), self._lexicon.control
        tokens = [*chain(*(o.at(text, len(text)) for o in self._openings[parse_special]))]
        if self._ends_in_lost_space(text, pieces):
            rest += b" "
            tokens += [(len(text), token) for token in self._added.values()]
        ways: list[Ending] = [(rest, None), *((rest_up_to(at), token.id) for at, token in tokens)]
        ways = [way for way in ways if parse_special or way[1] is None or not control[way[1]]]
        if rewritings:
            last = self._bytes(self._normal(text[cluster:]))
            if rest.endswith(last):
                ways += [(rest.removesuffix(last) + self._bytes(new), None) for new in rewritings]
            else:
                ways.append((rest_up_to(cluster), None))
        if ids and ids[-1] == self._lexicon.unknown and not self._whole_words:
            # That token may stand for the next unknown characters too.
            ways += [(self._lexicon.without_unknown(data), token) for data, token in ways]
        opening = ids_around_text(self._spec)[0] if framed else []
        return Healed(opening + ids, ways, self._lexicon, parse_special)

    def _last_cluster(self, text: str, pieces: Pieces) -> tuple[int, list[str]]:
        """Where the last character and its marks start, and what else they may become."""
        last = self._added[pieces[-1]] if pieces and isinstance(pieces[-1], int) else None
        is_token = last and not last.normalized and text.endswith(last.content)
        if not (self._joins and text) or is_token:
            return len(text), []
        start = endings.cluster_start(text, len(text) - 1, self._normal)
        return start, self._rewritings(text[start:], self._normal)

    def _firm_end(self, text: str, end: int, parse_special: bool) -> int:
        """The nearest place up to `end` that no added token and no cluster can reach across."""
        while True:
            found = (at for each in self._openings[parse_special] for at, _ in each.at(text, end))
            start = min(found, default=end)
            if self._joins:
                start = endings.cluster_start(text, start, self._normal)
            if start == end:
                return end
            end = start

    def _settled(self, text: str, pieces: Pieces, parse_special: bool) -> tuple[list[int], int]:
        """The ids that stay whatever follows a firm text, and how many bytes they leave out."""
        columns = self._kernel.encode_placed(text, False, parse_special)
        count = len(columns) // 4
        ids: list[int] = columns[:count].tolist()
        if not pieces or isinstance(pieces[-1], int) or self._ends_in_lost_space(text, pieces):
            return ids, 0
        if self._whole_words:
            words = columns[3 * count :]
            return ids[: words.searchsorted(words[-1])], len(self._joined(pieces[-1:]))
        word, beyond = self._open_word(pieces)
        unsettled, covered = len(word) - self._last_joint(word) + beyond, 0
        while covered < unsettled:
            if (last := ids.pop()) == self._lexicon.unknown:
                raise InputError(
                    "The prompt ends among characters that this tokenizer has no tokens for, so "
                    "it cannot be healed. Use encode."
                )
            covered += len(self._lexicon.spelled[last])
        return ids, covered

    def _open_word(self, pieces: Pieces) -> tuple[bytes, int]:
        """The sure start of the first word that may change, and how many bytes follow that."""
        if not self._scanners:
            return self._joined(pieces[-1:]), 0
        last = [*takewhile(lambda piece: isinstance(piece, bytes), reversed(pieces))]
        word, beyond = b"".join(map(self._unspelled, reversed(last))).decode(), ""
        for scanner in self._scanners:
            start, end = scanner.open_piece(word)
            word, beyond = word[start:end], word[end:] + beyond
        return self._bytes(word), len(self._bytes(beyond))

    def _last_joint(self, word: bytes) -> int:
        """The last place in a word that no token can lie across, however the word goes on."""
        lexicon, size = self._lexicon, len(word)
        # A word that is looked up whole may get other tokens once it is a part of a longer one.
        joint = size - 1 if getattr(self._spec.model, "ignore_merges", False) else size
        start = joint - 1
        while start >= max(joint - lexicon.longest, 0):
            ends = range(joint + 1, min(start + lexicon.longest, size) + 1)
            reaches_out = size - start < lexicon.longest and lexicon.can_extend(word[start:])
            if reaches_out or any(lexicon.exactly(word[start:end]) for end in ends):
                joint = start
            start -= 1
        return max(joint, 0)

    def _ends_in_lost_space(self, text: str, pieces: Pieces) -> bool:
        """Whether the text ends in white space that parts words, yet is in no piece so far."""
        if self._byte_level or not pieces or isinstance(pieces[-1], int):
            return False
        for letter in "aqz":
            probes = (letter, letter + text[-1], letter + text[-1] + letter)
            alone, closed, two = (self._kernel.pieces(probe, False) for probe in probes)
            if all(isinstance(piece, bytes) for piece in two):  # No added token is in the way.
                return closed == alone and two == alone * 2
        return False

    def _normal(self, text: str) -> str:
        """As the normalizers leave it in the middle of a text."""
        normal = self._kernel.normalize(f"0{text}0")
        return normal[self._lead : -1].replace(self._marker, " ")

    def _bytes(self, text: str) -> bytes:
        return text.replace(self._marker, " ").encode().translate(None, self._dropped)

    def _unspelled(self, piece: bytes | int) -> bytes:
        if isinstance(piece, int):
            return self._lexicon.spelled[piece]
        if self._byte_level and not self._as_bytes:
            return from_byte_level(piece.decode()) or b""
        return b" " + piece if self._whole_words else piece

    def _joined(self, pieces: Pieces) -> bytes:
        joined = b"".join(map(self._unspelled, pieces))
        return joined.replace(self._marker.encode(), b" ").translate(None, self._dropped)

    def _spellings(self) -> list[bytes]:
        model = self._spec.model
        tokens = [token or "" for token in model.tokens]
        if isinstance(model, models.WordPiece):
            prefix = model.continuing_prefix
            tokens = [t[len(prefix) :] if t.startswith(prefix) else t and f" {t}" for t in tokens]
        if self._byte_level:
            spelled = [from_byte_level(token) or b"" for token in tokens]
        else:
            spelled = [token.replace(self._marker, " ").encode() for token in tokens]
        spelled += [b""] * (max(self._added, default=0) + 1 - len(spelled))
        for byte, token_id in enumerate(byte_fallback_ids(model)):
            if token_id is not None:
                spelled[token_id] = bytes([byte])
        for token in self._added.values():
            spelled[token.id] = token.content.replace(self._marker, " ").encode()
        return spelled

    def _openings_of(self, parse_special: bool) -> list[endings.Openings]:
        control = self._lexicon.control
        starts = {t.content[0] for t in self._added.values() if not control[t.id]}
        plain = tuple(t.content for t in self._added.values() if not control[t.id])
        # A control token that stays text still hides the added tokens that start inside it.
        tokens = [
            t
            for t in self._added.values()
            if parse_special or t.content.startswith(plain) or not starts.isdisjoint(t.content[1:])
        ]
        raw = [(token.content, token) for token in tokens if not token.normalized]
        # A normalizer's prefix is a part of what the token matches, and a text may start with it.
        normal = [
            (content, token)
            for token in tokens
            if token.normalized
            for whole in [self._kernel.normalize(token.content).replace(self._marker, " ")]
            for content in {whole, self._normal(token.content)}
        ]
        return [endings.Openings(raw, str), endings.Openings(normal, self._normal)]


def _matched_whole(spec: Spec) -> list[AddedToken]:
    tokens = [*control_pieces(spec), *spec.added_tokens]
    if isinstance(model := spec.model, models.SentencePiece):
        defined = (i for i, kind in enumerate(model.kinds) if kind is models.PieceKind.USER_DEFINED)
        return [*(AddedToken(i, model.tokens[i], normalized=True) for i in defined), *tokens]
    return tokens


def _check_model(spec: Spec, as_bytes: bool) -> None:
    match model := spec.model:
        case models.WordLevel() | models.SentencePiece(algorithm="word"):
            refuse("a model of whole words")
        case models.Marian():
            refuse("a Marian model, whose pieces may have no id")
        case models.BPE() if model.continuing_prefix or model.end_suffix:
            refuse("a BPE that marks the starts or ends of words")
        case models.BPE() if not as_bytes:
            stand_ins = {model.unk_id, *byte_fallback_ids(model)}
            if drops_characters(model) or not stand_ins.isdisjoint(chain(*model.merges)):
                refuse("a BPE that drops or merges unknown characters")
        case models.WordPiece():
            if spec.splitters != (pre_tokenizers.Bert(),) or model.continuing_prefix != "##":
                refuse("a WordPiece that does not cut and mark words as BERT does")
            return
    kinds = set(map(type, spec.splitters))
    dropping = {pre_tokenizers.Bert, pre_tokenizers.Whitespace, pre_tokenizers.WhitespaceSplit}
    if kinds & dropping and pre_tokenizers.Metaspace not in kinds:
        refuse("a pre-tokenizer that leaves no trace of spaces")


def _as_unicode(text: str | bytes) -> str:
    if not isinstance(text, str | bytes):
        raise InputError(f"text is {text!r:.80}. Give one str or bytes.")
    try:
        return (text if isinstance(text, bytes) else text.encode()).decode()
    except UnicodeError as error:
        raise InputError(
            "The prompt holds a surrogate or invalid UTF-8, so it cannot be healed. Give whole "
            "characters."
        ) from error
