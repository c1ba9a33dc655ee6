"""The tokens that decoders start from, and what a decoder does to one of them."""

import re
from itertools import repeat

from tokenloom import _kernel
from tokenloom.tokenizer.engine.compiling import normalize
from tokenloom.tokenizer.engine.decoding.layout import SPECIAL, UNUSED
from tokenloom.tokenizer.engine.decoding.utf8 import unescape
from tokenloom.tokenizer.spec import AddedToken, Spec, decoders, normalizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET, from_byte_level, to_byte_level
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id

Rewrite = (
    decoders.Replace | decoders.Strip | decoders.Metaspace | decoders.WordPiece | decoders.EndOfWord
)

# Applied in this order.
_CLEANUPS = {
    **{f" {mark}": mark for mark in ".?!,"},
    " ' ": "'",
    **{f" {ending}": ending for ending in ("n't", "'m")},
    " do not": " don't",
    **{f" {ending}": ending for ending in ("'s", "'ve", "'re")},
}
_NEEDS_CLEANUP = re.compile("|".join(map(re.escape, _CLEANUPS)))
# tokenizers reads the two characters as a number, which may have a sign.
_BYTE_TOKEN = re.compile(r"<0x([0-9a-fA-F+][0-9a-fA-F])>")


def steps_of(spec: Spec) -> tuple[decoders.Decoder, ...]:
    """The Spec's decoders. Having none means a space before each token but the first."""
    if spec.decoders is None:
        # No token can start with a surrogate.
        return (decoders.WordPiece(prefix="\ud800", cleanup=False),)
    return spec.decoders


def decodable_tokens(spec: Spec) -> tuple[list[str], bytearray]:
    """Each id's token, empty where the id is unused, and its flags."""
    tokens = tokens_by_id(spec)
    texts = {added.id: matched_text(spec, added) for added in spec.added_tokens}
    for token_id, text in texts.items():
        tokens[token_id] = text
    # tokenizers skips by text, so a special token that the normalizer changes is never skipped.
    marks = {None: UNUSED} | {
        added.content: SPECIAL for added in spec.added_tokens if added.special
    }
    flags = bytearray(map(marks.get, tokens, repeat(0)))
    if steps_of(spec)[:1] == (decoders.ByteLevel(),):
        for added in spec.added_tokens:
            if _is_plain_text(spec, added) and from_byte_level(texts[added.id]) is not None:
                tokens[added.id] = to_byte_level(texts[added.id].encode())
    return [token or "" for token in tokens], flags


def matched_text(spec: Spec, added: AddedToken) -> str:
    if not (added.normalized and spec.normalizers):
        return added.content
    return normalize(spec, added.content)


def _is_plain_text(spec: Spec, added: AddedToken) -> bool:
    """Whether the token's characters stand for themselves, and are not the byte-level alphabet."""
    if added.normalized and normalizers.ByteLevel() in spec.normalizers:
        return False
    model_yields_it = spec.model.tokens[added.id : added.id + 1] == (added.content,)
    return added.special or not model_yields_it


def rewrite(step: Rewrite, tokens: list[str], *, first: bool, last: bool) -> list[str]:
    """Each of `tokens`, as it would come out if it stood in that place."""
    match step:
        case decoders.Replace():
            return _replace(step, tokens)
        case decoders.Strip():
            return [_strip(step, token) for token in tokens]
        case decoders.Metaspace():
            space = "" if first and minds_first(step) else " "
            return [token.replace(step.replacement, space) for token in tokens]
        case decoders.WordPiece():
            return _word_pieces(step, tokens, first)
        case decoders.EndOfWord():
            return [token.replace(step.suffix, "" if last else " ") for token in tokens]


def minds_first(step: Rewrite) -> bool:
    if isinstance(step, decoders.Metaspace):
        return step.prepend_scheme != "never"
    return isinstance(step, decoders.WordPiece)


def minds_last(step: Rewrite) -> bool:
    return isinstance(step, decoders.EndOfWord)


def most_growth(step: decoders.Decoder) -> float:
    """How many times as long the step can make a text, apart from a few characters."""
    match step:
        case decoders.Replace(pattern, content) if pattern.literal and pattern.source:
            return max(1, len(content) / len(pattern.source))
        case decoders.Replace(pattern, content):
            from tokenloom.tokenizer.patterns import parser, tree

            inserts = tree.can_be_empty(parser.parse(pattern.source, literal=pattern.literal))
            return max(1, len(content) + inserts)
        # The empty string is found between any two characters.
        case decoders.EndOfWord(suffix="") | decoders.CTC(word_delimiter="", cleanup=True):
            return 2
    return 1


def clean_up(token: str) -> str:
    if _NEEDS_CLEANUP.search(token):
        for spaced, closed in _CLEANUPS.items():
            token = token.replace(spaced, closed)
    return token


def _word_pieces(step: decoders.WordPiece, tokens: list[str], first: bool) -> list[str]:
    prefix, text = step.prefix, "\0".join(["", *tokens])
    if "\0" in prefix or text.count("\0") != len(tokens):
        if not first:
            tokens = [t[len(prefix) :] if t.startswith(prefix) else " " + t for t in tokens]
        return list(map(clean_up, tokens)) if step.cleanup else tokens
    # The same is far quicker on all the tokens as one text.
    if not first:
        text = text.replace("\0", "\0 ").replace("\0 " + prefix, "\0")
    elif " " not in text:
        return tokens
    return (clean_up(text) if step.cleanup else text).split("\0")[1:]


def all_byte_level_bytes(tokens: list[str]) -> list[bytes]:
    spelled = zip(_kernel.to_bytes(tokens, ALPHABET), tokens, strict=True)
    return [data or unescape(token) for data, token in spelled]


def byte_level_bytes(token: str) -> bytes:
    """A token with any character outside the byte alphabet stands for itself."""
    spelled = None if token.isascii() else from_byte_level(token)
    return unescape(token) if spelled is None else spelled


def fallback_byte(token: str) -> bytes | None:
    """The byte that a token such as <0xE9> stands for."""
    found = _BYTE_TOKEN.fullmatch(token) if len(token) == 6 else None
    return bytes([int(found[1], 16)]) if found else None


def _replace(step: decoders.Replace, tokens: list[str]) -> list[str]:
    if step.pattern.literal:  # Not even the empty pattern matches an empty token.
        return [token and token.replace(step.pattern.source, step.content) for token in tokens]
    from tokenloom.tokenizer.patterns.backtracking import compile_finder

    find = compile_finder(step.pattern.source)
    # A search costs far more than a look-up, and a text's tokens repeat.
    replaced = {t: step.content.join(_between(t, find(t))) for t in dict.fromkeys(tokens)}
    return [replaced[token] for token in tokens]


def _between(text: str, spans: list[tuple[int, int]]) -> list[str]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _strip(step: decoders.Strip, token: str) -> str:
    start = min(step.start, len(token) - len(token.lstrip(step.content)))
    end = max(len(token) - step.stop, len(token.rstrip(step.content)))
    return token[start:end]
