"""E-mail and IP addresses."""

import functools
import ipaddress
import re
from collections.abc import Iterator

from tokenloom.pipeline.redaction.secrets import url_password

# Latin, Greek and Cyrillic. In scripts without spaces, nothing would show where an address ends.
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΆ-ώЀ-ӿḀ-ỹ"
_BACKWARD_MAILBOX = re.compile(rf"(?!\.)(?:[{_LETTER}0-9_%+-]|[.'](?!\.))*[{_LETTER}0-9_]")
_DOMAIN = re.compile(
    rf"(?:[{_LETTER}0-9][{_LETTER}0-9-]{{0,62}}+\.)+"
    r"(xn--[a-z0-9-]+|[a-z]{2,24}+|[A-Z]{2,24}+|[A-Z][a-z]|Com|Org|Net|Edu|рф|рус|укр|бг|срб|ελ)"
    r"(?![A-Za-z0-9_])"
)
# Images at twice the size, systemd's units and the like.
_FILE_ENDINGS = re.compile("png|jpe?g|gif|svg|webp|js|css|json|html?|txt|service|socket|timer")
_CALL_OR_PATH = re.compile(r"(?<!\.com|\.org|\.net|\.edu)\([\w)]|:[\w~/.-]*/")

# Not 0.0.0.0/8, loopback, multicast or above.
_IPV4_HOST = re.compile(
    r"(?!127\.)(?:22[0-3]|2[01]\d|1\d\d|[1-9]\d?)(?:\.(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3}"
)
_CONTINUED = re.compile(r"[A-Za-z0-9_]|\.[0-9]")
_NUMBERING = re.compile(
    r"(?:(?:versi[oó]ne?|\bver|\bv|release|build|section|\bsec|chapter|clause|table|figure|oid|§"
    r"|rfc ?\d+|版本|バ-ジョン|버전|верси.)[\s.,:=\"'(_]{0,6}|[a-z]-|[a-z][=<>~]=)\Z",
    re.I,
)
# How those words end in ASCII, for the kernel. A space stands for whatever is not a letter.
NUMBERINGS = (
    *("version", "versione", " ver", " v", "release", "build", "section", " sec", "chapter"),
    *("clause", "table", "figure", "oid", "rfc"),
)
_TITLE = re.compile(r"\.? +[^\W\d]|\. ")
_NETWORK = re.compile(
    r"IP|(?i:(?<![a-z])(?:ip|ping)|addr|host|dns|server|gateway|resolver|route|inet|://|@)"
)
_IPV6 = re.compile(r"[0-9A-Fa-f:]{2,45}(?:(?:\.[0-9]{1,3}){3})?")


def emails(text: str, at: int, after: int) -> Iterator[tuple[int, int]]:
    domain = _DOMAIN.match(text, after)
    mailbox = domain and _BACKWARD_MAILBOX.match(text[:at][::-1])
    if not domain or not mailbox or _FILE_ENDINGS.fullmatch(domain[1]):
        return
    start = at - mailbox.end()
    remote = text[start:at] == "git" or _CALL_OR_PATH.match(text, domain.end())
    if not remote and not url_password(text, at):
        yield start, domain.end()


def ipv4(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The kernel gives a host's address, which may yet be a version or a section's number."""
    before = text[:start]
    # Versions and sections have small numbers, and few addresses do.
    first, *rest = map(int, text[start:end].split("."))
    if max(rest) < 32:
        if _TITLE.match(text, end) and not before.rpartition("\n")[2].strip(" /#*"):
            return
        if not (first > 99 or text.startswith("10.0.", start) or _NETWORK.search(before)):
            return
    if not _is_numbering(before[-20:]):
        yield start, end


# The search is slow, and the lines of a log mostly have the same words before an address.
@functools.lru_cache(maxsize=1024)
def _is_numbering(before: str) -> bool:
    return bool(_NUMBERING.search(before))


def ipv6(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if start and text[start - 1].isascii() and text[start - 1].isalpha():
        # The run began inside a label, as in "addr:" or "IPv6:".
        start = text.index(":", start) + 1
    elif text[start] == ":" and text[start + 1] != ":":
        start += 1
    match = _IPV6.match(text, start)
    if not match or _CONTINUED.match(text, match.end()):
        return
    address = match[0] if match[0].endswith("::") else match[0].removesuffix(":")
    # Addresses in use start with one of these. Slices, casts and fingerprints seldom do.
    if re.match(r"(?i)(?:[23f][0-9a-f]{3}|64|::ffff):", address) and _names_a_host(address):
        groups = [group for group in address.split(":") if group]
        sliced = len(groups) < 3 and all(map(str.isdecimal, groups))
        if len(groups) > 1 and not sliced:
            yield start, start + len(address)


def _names_a_host(written: str) -> bool:
    try:
        address = ipaddress.IPv6Address(written)
    except ValueError:
        return False
    if address.ipv4_mapped:
        return bool(_IPV4_HOST.fullmatch(str(address.ipv4_mapped)))
    return not (address.is_loopback or address.is_multicast)
