"""tiktoken's rank files: on each line a token's bytes in base64, and its rank, which is its id."""

import hashlib
import re
from binascii import a2b_base64
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import structs

from tokenloom._kernel import derive_merges
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.known_ranks import recognise
from tokenloom.tokenizer.formats.settings import UNNUMBERED, Settings
from tokenloom.tokenizer.formats.token_table import token_table
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.patterns.dialects import from_tiktoken
from tokenloom.tokenizer.spec import AddedToken, Roles, Spec, decoders, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import TEXT_BYTES, to_byte_level
from tokenloom.tokenizer.spec.models import BPE
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.validation import ID_LIMIT, invalid

# One character of each kind that split patterns tell apart.
_PROBES = "".join(map(chr, range(128))) + "\x85\xa0éÉǅʰж猫\u0301\u093e٣Ⅷ½—€\u200d\ue000🦉"


def parse(
    data: bytes,
    settings: Settings,
    *,
    pattern: str | None,
    special_tokens: Mapping[str, int] | None,
    additions: Fields | None,
) -> Spec:
    """`additions` are an OpenAI encoding's special tokens beyond those of its rank file."""
    ranks, digest = _read_lines(data)
    known = recognise(digest, len(ranks), settings)
    has_code = settings.config.has("auto_map")
    usual = _extended(known.special_tokens, additions) if known else {}
    if pattern is not None:
        pattern = published.NAMED.get(check_pattern(pattern)) or from_tiktoken(pattern)
        # The caller's pattern makes it another encoding, but not another model.
        usual = usual if has_code else {}
    elif known is None:
        reason = f"auto_map in {settings.path} names code with rules of its own"
        raise InputError(
            f"{reason if has_code else 'this rank file is not a published one'}, and rank files do "
            "not record how text is split. Pass pattern= (--pattern) with a regular expression or "
            f"one of {', '.join(published.NAMED)}."
            + ("" if has_code else " If it should be a published one, download it again.")
        )
    else:
        pattern = known.pattern
    stated = []
    if special_tokens is None:
        stated = _stated_tokens(settings, ranks)
        taken = {token.id for token in stated}
        special_tokens = {text: number for text, number in usual.items() if number not in taken}
        special_tokens |= {token.content: token.id for token in stated}
    roles = structs.asdict(known.roles) if known else {}
    kept = {role: token for role, token in roles.items() if token in special_tokens}
    spec = assemble(ranks, pattern, special_tokens, Roles(**kept))
    # tiktoken knows none of the other flags.
    plain = {token.id for token in stated if not token.special}
    added = (structs.replace(token, special=token.id not in plain) for token in spec.added_tokens)
    return structs.replace(spec, added_tokens=tuple(added))


def assemble(
    ranks: Mapping[bytes, int], pattern: str, special_tokens: Mapping[str, int], roles: Roles
) -> Spec:
    """The Spec that gives tiktoken's ids."""
    if (skipped := skipped_character(pattern)) is not None:
        raise UnsupportedError(
            f"pattern: it does not match {skipped!r}, which tiktoken would drop in silence. "
            r"End it with an alternative for all other text, such as |[\s\S]."
        )
    if (byte := missing_byte(ranks)) is not None:
        raise invalid("ranks", f"the byte 0x{byte:02X} has no token, so text would be lost")
    ids = dict(zip(map(to_byte_level, ranks), ranks.values(), strict=True))
    _check_special_tokens(special_tokens, ids)
    # Only as tokens of the model can special tokens keep any id that they like in tokenizer.json.
    tokens = token_table({**special_tokens, **ids}, "ranks")
    by_id = sorted(special_tokens.items(), key=lambda item: item[1])
    return Spec(
        model=BPE(tokens, merges_of(ranks), ignore_merges=True),
        splitters=(pre_tokenizers.Split(Pattern(pattern)), pre_tokenizers.ByteLevel()),
        added_tokens=tuple(AddedToken(number, text, special=True) for text, number in by_id),
        decoders=(decoders.ByteLevel(),),
        roles=roles,
    )


def missing_byte(ranks: Mapping[bytes, int]) -> int | None:
    return next((byte for byte in TEXT_BYTES if bytes([byte]) not in ranks), None)


def skipped_character(pattern: str) -> str | None:
    """A character that no match covers. tiktoken drops such text, where a Split keeps it."""
    if pattern in published.NAMED.values():
        return None

    from tokenloom.tokenizer.patterns.backtracking import compile_finder

    find = compile_finder(pattern)
    for text in (*_PROBES, _PROBES):
        covered = {place for start, end in find(text) for place in range(start, end)}
        if gaps := set(range(len(text))) - covered:
            return text[min(gaps)]
    return None


def merges_of(ranks: Mapping[bytes, int]) -> tuple[tuple[int, int], ...]:
    """The merges that do what tiktoken does with these ranks, as pairs of ranks."""
    tokens = [token for token in ranks if token]
    ids = [ranks[token] for token in tokens]
    return tuple([(ids[left], ids[right]) for left, right, _ in derive_merges(tokens, ids, False)])


def _read_lines(data: bytes) -> tuple[dict[bytes, int], str]:
    """The ranks, and a digest that line endings, spacing and the lines' order do not change."""
    # A published file is in the digest's form already, and needs no look at each line.
    listed = data.split()[::2]
    if len(listed) <= ID_LIMIT and data == _canonical(enumerate(listed)):
        with suppress(ValueError):
            ranks = {a2b_base64(text, strict_mode=True): rank for rank, text in enumerate(listed)}
            if len(ranks) == len(listed):
                return ranks, hashlib.sha256(data).hexdigest()
    ranks = {}
    spellings: dict[int, bytes] = {}
    for number, line in enumerate(data.splitlines(), 1):
        if not (fields := line.split()):
            continue
        try:
            spelling, digits = fields
            # Whisper's file spells an empty token as a lone padding sign.
            token = b"" if spelling == b"=" else a2b_base64(spelling, strict_mode=True)
            rank = int(digits)
        except ValueError:
            shown = line[:60].decode(errors="replace")
            raise invalid(f"line {number}", f"{shown!r} is not base64 and then a rank") from None
        if not 0 <= rank < ID_LIMIT:
            raise invalid(f"line {number}", f"the rank {rank} is not from 0 to {ID_LIMIT - 1}")
        if token in ranks or rank in spellings:
            repeated = f"token {token!r:.80}" if token in ranks else f"rank {rank}"
            raise invalid(f"line {number}", f"the {repeated} is on an earlier line too")
        ranks[token] = rank
        spellings[rank] = spelling
    return ranks, hashlib.sha256(_canonical(sorted(spellings.items()))).hexdigest()


def _canonical(spellings: Iterable[tuple[int, bytes]]) -> bytes:
    return b"".join([b"%b %d\n" % (spelling, rank) for rank, spelling in spellings])


def check_pattern(pattern: str) -> str:
    """A caller's pattern is a published one's name, or a regular expression."""
    # A misspelt name is a valid regular expression too, but never the one that was meant.
    if not isinstance(pattern, str) or (
        pattern not in published.NAMED and re.fullmatch(r"[\w-]*", pattern)
    ):
        raise InputError(
            f"pattern: {pattern!r:.80} is not one of {', '.join(published.NAMED)}. "
            "Give one of those names, or a regular expression as a string."
        )
    return pattern


def _stated_tokens(settings: Settings, ranks: Mapping[bytes, int]) -> list[AddedToken]:
    """Those that a config numbers. tiktoken has no special token with the id of a rank."""
    stated = [token for token in settings.tokens if token.id != UNNUMBERED and token.content]
    taken = set(ranks.values()) if stated else set()
    for token in stated:
        if token.id in taken:
            place = f"the added token {token.content!r:.80} in {settings.path}"
            raise invalid(place, f"its id {token.id} belongs to a token of the rank file")
    return stated


def _extended(special_tokens: dict[str, int], additions: Fields | None) -> dict[str, int]:
    if additions is None:
        return special_tokens
    added: dict[str, int] = additions.get("special_tokens", dict[str, int])
    named = special_tokens | added
    free = set(range(min(added.values()), additions.get("vocab_size", int))) - set(named.values())
    return named | {f"<|reserved_{number}|>": number for number in free}


def _check_special_tokens(special_tokens: Mapping[str, int], ids: Mapping[str, int]) -> None:
    remedy = "Map each token's text to an id that nothing else has."
    if not isinstance(special_tokens, Mapping):
        raise InputError(f"special_tokens: {special_tokens!r:.80} is not a mapping. {remedy}")
    taken = set(ids.values())
    for text, number in special_tokens.items():
        if not (text and isinstance(text, str) and type(number) is int and 0 <= number < ID_LIMIT):
            raise InputError(f"special_tokens: {text!r:.80} cannot have id {number!r}. {remedy}")
        if number in taken:
            raise InputError(f"special_tokens: the id {number} of {text!r:.80} is taken. {remedy}")
        taken.add(number)
