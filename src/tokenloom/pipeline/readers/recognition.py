"""Telling a file's format from the options, its name and its first bytes."""

import codecs
import os
import re
from collections.abc import Iterable
from functools import lru_cache

from tokenloom.io import signatures
from tokenloom.pipeline.bystanders import ARCHIVE_NAME
from tokenloom.pipeline.readers.compression import COMPRESSED_SUFFIXES
from tokenloom.pipeline.readers.formats import Format, chosen_format, formats
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.readers.streams import ENCODING_REMEDY, as_utf8
from tokenloom.pipeline.sources import Source

# Of compression that is not unpacked.
_PACKED_SUFFIXES = (".br", ".deflate", ".lz", ".lz4", ".lzo", ".snappy", ".sz", ".z", ".7z", ".zip")
# As in .001, -00000-of-00010, _part3 and split's .aa. Later letters spell suffixes such as .md.
_PART = r"(?:part|shard|chunk|split)?[-_]?(?:\d+(?:[-_]?of[-_]?\d+)?|a{0,3}[ab][a-z])"
_DESCRIPTION = re.compile(r"(?:readme|licen[cs]e)(?:\.(?:md|rst|txt))?|_success")

# Files that hold documents but have no reader, and must not pass for plain text.
_UNPACK = "Unpack it (gzip, zstd, bzip2 and xz need no unpacking)"
_AS_IT_IS = "pass format='text' (--format text) to take the whole of it, markup and all"
_PACKAGE = "a zip archive that is an Office file, a book or a package"
_PACKAGE_REMEDY = "Extract its text, or save the sheet as CSV; name it *.zip to read its members"
_PACKAGE_SUFFIX = re.compile(
    r"(?:doc|dot|xls|xlt|ppt|pot)[xm]|xlsb|od[tspgf]|pages|numbers|key|epub"
    r"|[jwea]ar|apk|ipa|whl|egg|pyz|nupkg|vsix|xpi|npz|pth?|ckpt|keras"
)
_PACKAGE_MEMBER = re.compile(
    r"\[Content_Types\]\.xml|mimetype|META-INF/MANIFEST\.MF"
    r"|[^/]*(?:\.dist-info/WHEEL|/data\.pkl|\.npy)"
)
_AMONG_FILES = "an archive among other files, which is read only if it or a glob of it is named"
_ARCHIVES = [
    (signatures.SEVEN_ZIP_OR_RAR, "a 7z or RAR archive", "Unpack it"),
    (rb"\x04\x22\x4d\x18", "LZ4 data", _UNPACK),
    (rb"%PDF-\d\.\d\s*%", "a PDF file", "Extract its text, as pdftotext does"),
]
_DUMPS = [
    (
        rb"WARC/\d\.\d+\s*\n[\w-]+:",
        "a web archive in another format or encoding than was expected",
        "Leave out format= (--format), and give the file as it was downloaded",
    ),
    (
        rb"filedesc://",
        "a web archive in the ARC format",
        "Write each page's text as a record of JSON Lines, with a library such as warcio",
    ),
    (
        rb"(?:<\?xml[^>]*>\s*)?(?:<mediawiki[\s>]|<page>\s*<title>[^<]*</title>\s*<ns>)",
        "a MediaWiki dump",
        "Extract its articles with wikiextractor --json",
    ),
    (
        rb"(?i)(?:<feed>\s*)?<doc(?: id=[^>]* (?:url|title)=|[ >](?s:.*?)</doc>\s*<doc[ >])",
        "a series of <doc> elements, such as WikiExtractor writes",
        "Run wikiextractor with --json, or write each as a record of JSON Lines",
    ),
]


def archive_kind(reading: Reading) -> str | None:
    """Whether it is a tar or a zip whose members are to be read."""
    source, head, name = reading.source, reading.head, _base_name(reading.source)
    named, is_named_zip = named_format(source), name.endswith(".zip")
    # One among the files of a folder is likely to be a test's input, or a copy of those files.
    if source.in_folder and not source.depth and not (named and named.name == "jsonl"):
        return None
    if re.match(signatures.TAR, head):
        return "tar"
    if re.match(signatures.ZIP, head):
        is_package = source.in_folder or named or _PACKAGE_SUFFIX.fullmatch(suffix_of(source))
        return "zip" if is_named_zip or not is_package else None
    # Old tars have no signature, and a failed download must not pass for a document.
    if not source.in_folder and ARCHIVE_NAME.search(name) and reading.options.format != "text":
        return "zip" if is_named_zip else "tar"
    return None


def refuse_package(reading: Reading, members: Iterable[str]) -> None:
    """For a zip whose name does not tell, as on a pipe."""
    is_named_zip = _base_name(reading.source).endswith(".zip")
    if not is_named_zip and any(map(_PACKAGE_MEMBER.fullmatch, members)):
        reading.leave_out(_PACKAGE, _PACKAGE_REMEDY)


def recognise(reading: Reading) -> Format:
    """Also puts `reading.stream` into UTF-8. Raises LeftOutError for a file that is passed over."""
    source, options = reading.source, reading.options
    chosen, named = chosen_format(options), named_format(source)
    expected = chosen or named
    reading.expected = expected.name if expected else None
    if chosen and _is_bystander(source, named, chosen):
        reading.leave_out(f"not named as a {chosen.name} file", "", expected=True)
    # In an evaluation set, a licence would give away every file that is under it.
    is_found = source.name != source.argument
    if not options.needs_text and is_found and _DESCRIPTION.fullmatch(_base_name(source)):
        reading.leave_out("describes the set, and is no part of it", "", expected=True)
    for each in formats().values() if chosen is None or chosen.binary else ():
        if each.binary and (each.recognise(reading) if each.recognise else each is expected):
            return each
    if options.format != "text":
        _refuse_archive(reading, named)
    if expected and expected.binary:
        reading.leave_out(
            f"not {'WET' if expected.name == 'wet' else expected.name.title()} data",
            "Download it again (a Git LFS pointer needs git lfs pull); name its format with "
            "format= (--format)",
            expected=source.in_folder and not chosen,
        )
    # Its mark starts as that of UTF-16 does, so it would be misread.
    if reading.head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        reading.leave_out("UTF-32, which is not read", "Save it as UTF-8")
    reading.stream = as_utf8(source, reading.stream, options.encoding)
    # Whoever names the marker between documents knows what the file holds.
    if options.format != "text" and options.split_on is None:
        _refuse_dump(reading)
    _refuse_binary(reading, named, chosen)
    return chosen or _text_format(reading, named)


def _text_format(reading: Reading, named: Format | None) -> Format:
    if named and not named.among_source:
        return named
    source, options = reading.source, reading.options
    for each in formats().values():
        # A table's later shards have no header to know them by. package.json.1 is no shard.
        if each is named and (
            not source.in_folder
            or options.chat
            or options.mixed
            or not options.needs_text
            or ("header_line" in each.options and _is_shard(source))
        ):
            return each
        possible = named is None or each is named or named.name in each.named_as
        if possible and not each.binary and each.recognise and each.recognise(reading):
            return each
    return formats()["text"]


def _is_bystander(source: Source, named: Format | None, chosen: Format) -> bool:
    """Such as the README in a folder of CSV files."""
    if not source.in_folder or chosen.name == "text":
        return False
    # JSON Lines go by all sorts of names.
    if chosen.name == "jsonl" or not suffix_of(source):
        return describes_its_folder(source)
    return not (named and (named is chosen or chosen.name in named.named_as))


def _refuse_archive(reading: Reading, named: Format | None) -> None:
    # A repository holds archives of any kind.
    expected = reading.source.in_folder and not (named and named.name == "jsonl")
    head = reading.head
    is_zip = re.match(signatures.ZIP, head)
    if is_zip and not _base_name(reading.source).endswith(".zip"):
        reading.leave_out(_PACKAGE, _PACKAGE_REMEDY, expected=expected)
    if is_zip or re.match(signatures.TAR, head):
        reading.leave_out(_AMONG_FILES, "", expected=True)
    for signature, what, remedy in _ARCHIVES:
        if re.match(signature, head):
            reading.leave_out(f"{what}, which is not read", remedy, expected=expected)
    # Not all of these have a signature.
    if named and reading.source.name.lower().endswith(_PACKED_SUFFIXES):
        reading.leave_out("compressed in a way that is not read", _UNPACK, expected=expected)


def _refuse_dump(reading: Reading) -> None:
    """In a folder too, where such files are the corpus and not its bystanders."""
    start = reading.head.lstrip()
    for signature, what, remedy in _DUMPS:
        if re.match(signature, start):
            reading.leave_out(f"{what}, which is not read", f"{remedy}; {_AS_IT_IS}")


def _refuse_binary(reading: Reading, named: Format | None, chosen: Format | None) -> None:
    in_folder = reading.source.in_folder
    if chosen and not chosen.among_source and not in_folder:
        return
    # Zeros further into a file of records are a damaged record, not the sign of a binary file.
    records = bool(named and not named.binary and not (named.among_source and in_folder)) or bool(
        chosen and chosen.among_source
    )
    if b"\0" not in reading.head[: 4 if records else None]:
        return
    expected = in_folder and not records
    if expected and reading.options.mixed:
        reason = "holds no records, and is read only where a record names it"
    else:
        reason = "binary, or UTF-16 without a byte-order mark"
    remedy = f"{ENCODING_REMEDY}; pass format='text' (--format text) to read it as it is"
    reading.leave_out(reason, remedy, expected=expected)


def named_format(source: Source) -> Format | None:
    suffix = suffix_of(source)
    return next((each for each in formats().values() if suffix in each.suffixes), None)


def suffix_of(source: Source) -> str:
    """The one that tells a file's kind, looking past compression and the numbers of shards."""
    return "" if source.piped else _telling_suffix(_base_name(source).partition(".")[2])


@lru_cache
def _telling_suffix(ending: str) -> str:
    suffixes = [
        suffix
        for suffix in reversed(ending.split("."))
        if f".{re.split('[-_]', suffix)[0]}" not in COMPRESSED_SUFFIXES + _PACKED_SUFFIXES
    ]
    for suffix in suffixes:
        if found := re.fullmatch(rf"({_any_suffix()})(?:[-_]?{_PART})?", suffix):
            return found[1]
        if not re.fullmatch(_PART, suffix):
            break
    # Letters number a shard only after a format's suffix, and not in Makefile.am.
    return next((each for each in suffixes if each.isalpha() or not re.fullmatch(_PART, each)), "")


def _is_shard(source: Source) -> bool:
    """Whether a part's number follows the suffix of a format, as it does in no source file."""
    return bool(re.search(rf"\.(?:{_any_suffix()})[-_.]?{_PART}(?:\.|$)", _base_name(source)))


def describes_its_folder(source: Source) -> bool:
    return source.in_folder and bool(_DESCRIPTION.fullmatch(_base_name(source)))


def _base_name(source: Source) -> str:
    # A URL's query is no part of the name.
    has_query = source.name.startswith("http") and not source.depth
    name = source.name.partition("?")[0] if has_query else source.name
    return os.path.basename(name).lower()


def _any_suffix() -> str:
    return "|".join(re.escape(suffix) for each in formats().values() for suffix in each.suffixes)
