"""Phone numbers, checked by phonenumbers."""

import functools
import re
from collections.abc import Iterator

_GROUP = re.compile("[0-9]+")
_INTERNATIONAL = re.compile(
    r"(?<![A-Za-z0-9_+)\]])\(?\+(?:[1-9]| [1-9]\d{0,2}[ (-])"
    r"|(?<![\w./-])(?<!\d )00[1-9]\d{0,2} (?![\d ]{18})",
    re.A,
)
# National forms that are enough by themselves, and the regions where they may be valid.
_FORMS = (
    (r"(?:1[ -]?)?\([2-9]\d\d\)[ -]?\d{3}[ .-]\d{4}", "US"),
    (r"(?:1[ .-])?[2-9]\d\d(?:[ -]\d{3}-|\.\d{3}\.)\d{4}", "US"),
    (r"0[1-9](?:(?: \d\d){4}|(?:\.\d\d){4})", "FR"),
    (r"(?:0[1-9]\d{1,3}|\(0[1-9]\d{0,3}\)) \d{3,4} \d{3,4}", "GB AU NL ZA NG TH VN CN"),
    (r"(?:0[1-9]\d\d?|\(0[1-9]\d\d?\)) \d{3} \d\d \d\d", "CH TR"),
    (r"0[17]\d{3} \d{5,6}", "GB IN"),
    (r"0[1-9]\d{0,3}-\d{2,4}-\d{4}", "JP KR"),
    (r"1[3-9]\d(?: \d{4} |-\d{4}-)\d{4}|0[1-9]\d\d?-\d{8}", "CN"),
    (r"8 ?\(\d{3}\) ?\d{3}-\d\d-\d\d", "RU"),
    (r"\(\d\d\) ?\d{4,5}-\d{4}", "BR"),
)
_NATIONAL = re.compile(
    r"(?<![\w+])(?<!\d[./-])(?<!\b\d\d )(?:"
    + "|".join(f"({form})" for form, _ in _FORMS)
    + r")(?![A-Za-wyz0-9_]|[./-]\d| \d\d \d)",
    re.A,
)
_CUE = re.compile(
    r"tel|tél|phone|fax|mobil|cell|call|whatsapp|hotline|handy|rufn|móvil|celular|portable"
    r"|тел|моб|电话|電話|手机|手機|携帯|连络|連絡|传真|전화|연락처|휴대폰|โทร|هاتف|تلفن|फ़ोन|फोन"
)
# For the kernel.
CUES = _CUE.pattern.split("|")
_CUE_THEN_NUMBER = re.compile(
    r"(?:(?<![a-z])(?:t[eé]l(?:[eé](?:f|ph)on\w*+)?|(?:cell ?)?phone|(?:tele)?fax|mobile?|whatsapp"
    r"|call (?:me|us|him|her)|call(?= $)|(?:cell|handy|portable)(?= ?:)|hotline|rufnummer"
    r"|móvil|celular)(?![a-z])|(?<![а-я])(?:тел|телефон\w*|моб)\b"
    r"|电话|電話|手机|手機|携帯|連絡先|传真|전화|연락처|휴대폰|โทร|هاتف|تلفن|फ़ोन|फोन)[^0-9\n]{0,16}\n?\Z"
)
# After a cue, a number counts if it is valid in one of these.
_REGIONS = "US GB DE FR ES IT NL PL RU TR BR MX IN CN JP KR TH ID VN AU IR EG"
_OPENING = re.compile(r"(?:\(?\+ ?)?\(?\Z")
_CONTINUED = re.compile(r"[A-Za-wyz_]|[.:][0-9]|\*\w")
_DATE = re.compile(r"(?:19|20)\d\d[./-]\d\d?[./-]\d\d?\b|\d\d?[./-]\d\d?[./-](?:19|20)\d\d\b")


def phones(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    lead = max(0, start - 3)
    for match in _INTERNATIONAL.finditer(text, lead, end):
        # Any region will do that dials 00 for abroad.
        yield from _longest(text, match.start(), end, "DE")
    for match in _NATIONAL.finditer(text, lead, end + 2):
        if not _is_in_table(text, match) and _is_valid(
            match[0], _FORMS[(match.lastindex or 1) - 1][1]
        ):
            yield match.span()
    before = text[:start].lower()
    if _CUE.search(before) and _CUE_THEN_NUMBER.search(before) and not _DATE.match(text, start):
        opening = _OPENING.search(before[-3:])
        yield from _longest(text, start - len(opening[0] if opening else ""), end, _REGIONS)


def _is_in_table(text: str, match: re.Match[str]) -> bool:
    """Whether only spaces divide it, and other numbers of that width stand beside it."""
    before, after = text[max(0, match.start() - 4) : match.start()], text[match.end() :][:4]
    beside = re.fullmatch(r"\d{3} ", before) or re.fullmatch(r" \d{3}", after)
    return bool(beside) and match[0].replace(" ", "").isdecimal()


def _longest(text: str, start: int, end: int, regions: str) -> Iterator[tuple[int, int]]:
    """The most groups of digits that make a valid number: a date or a count may follow it."""
    ends, digits = [], 0
    for group in _GROUP.finditer(text, start, min(end, start + 40)):
        digits += len(group[0])
        if 7 <= digits <= 17 and not _CONTINUED.match(text, group.end()):
            ends.append(group.end())
    for stop in reversed(ends):
        number = text[start:stop]
        if not re.fullmatch(r"\(?\+ ?\d+\.\d{1,8}|.*\d{3}\.\d{5,}", number) and _is_valid(
            number, regions
        ):
            # A bracket around the whole number is not part of it.
            yield start + (number[0] == "(" and ")" not in number), stop
            return


@functools.lru_cache(maxsize=4096)
def _is_valid(number: str, regions: str) -> bool:
    import phonenumbers

    for region in regions.split():
        try:
            parsed = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        # With a cue and a country code, the right length will do: old numbers are no longer valid.
        sure = regions == _REGIONS and "+" in number
        if (phonenumbers.is_possible_number if sure else phonenumbers.is_valid_number)(parsed):
            return True
    return False
