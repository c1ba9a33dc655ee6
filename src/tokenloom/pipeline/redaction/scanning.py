"""The kernel points at clues, and a finder for each kind judges them."""

import functools
from array import array
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum

from tokenloom import _kernel
from tokenloom.pipeline.redaction import addresses, identities, payments, phones, secrets
from tokenloom.pipeline.redaction.plain import plain, plain_table

# Where two kinds claim the same characters, the earlier one names them.
KINDS = ("secret", "email", "iban", "card", "national_id", "ip", "phone")

Finding = tuple[int, int, str]
# From a text and a clue's start and end in it, to spans in it.
Finder = Callable[[str, int, int], Iterable[tuple[int, int]]]


class Clue(IntEnum):
    """In the order of Clue in kernel/redact/clues.h."""

    AT = 0
    DIGITS = 1
    QUAD = 2
    COLONS = 3
    CODE = 4
    PREFIX = 5
    ASSIGNMENT = 6
    ADDRESS = 7


_CUE_REACH = 40
# How many characters the finders see before and after a clue, and the finders by kind.
_JUDGES: dict[int, tuple[int, int, dict[str, Finder]]] = {
    Clue.AT: (256, 256, {"email": addresses.emails, "secret": secrets.in_url}),
    Clue.DIGITS: (
        _CUE_REACH,
        12,
        {"card": payments.cards, "national_id": identities.numbers, "phone": phones.phones},
    ),
    Clue.QUAD: (32, 8, {"ip": addresses.ipv4}),
    Clue.COLONS: (8, 16, {"ip": addresses.ipv6}),
    Clue.CODE: (0, 44, {"iban": payments.ibans, "national_id": identities.codes}),
    Clue.ASSIGNMENT: (32, secrets.LONGEST_ASSIGNMENT, {"secret": secrets.assigned}),
}


@functools.cache
def _scanner() -> "_kernel.ClueScanner":
    return _kernel.ClueScanner(
        array("H", plain_table()).tobytes(),
        tuple(secrets.PREFIXES),
        tuple(map(plain, secrets.NAMES)),
        (*phones.CUES, *identities.CUES),
        addresses.NUMBERINGS,
        _CUE_REACH,
    )


def scan(texts: Sequence[str], kinds: Sequence[str]) -> dict[int, list[Finding]]:
    """The findings of each text that has any, by its number. They may overlap."""
    found: dict[int, list[Finding]] = {}
    if not kinds:
        return found
    scanner, address, takes_ip = _scanner(), int(Clue.ADDRESS), "ip" in kinds
    for number, start, end, clue in scanner.scan(tuple(texts)):
        if clue == address:
            if takes_ip:
                found.setdefault(number, []).append((start, end, "ip"))
            continue
        text = texts[number]
        if clue == Clue.PREFIX:
            # A key can be long, and only ASCII is valid in it, so it is read where it stands.
            if "secret" in kinds and (stop := secrets.end_of_key(text, start, end)):
                found.setdefault(number, []).append((start, stop, "secret"))
            continue
        if clue == Clue.DIGITS and number in found and found[number][-1] == (start, end, "ip"):
            continue
        before, after, finders = _JUDGES[clue]
        shift = max(0, start - before)
        # A secret may hold escapes of its own.
        near = scanner.read(text, shift, end + after, clue == Clue.ASSIGNMENT)
        for kind, finder in finders.items():
            if kind in kinds:
                for first, last in finder(near, start - shift, end - shift):
                    found.setdefault(number, []).append((first + shift, last + shift, kind))
    return found
