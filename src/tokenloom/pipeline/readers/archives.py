"""The entries of tar and zip archives, in the order that they are stored. None is written out."""

import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import IO, Any, NamedTuple, Self

from tokenloom.errors import InputError
from tokenloom.pipeline.readers.compression import decompressed
from tokenloom.pipeline.readers.streams import BLOCK, blocks_of, damaged
from tokenloom.pipeline.sources import Source

_LONGEST_NAME = 4096
_MOST_HEADER_BYTES = 1 << 20
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_ZSTD = 93
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
# zipfile unpacks all that it has read of an LZMA member at once, which may be 7,000 times as much.
_LZMA_BLOCK = 4096
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError),
    # What the two modules let through when a header holds nonsense.
    *(ValueError, IndexError, OverflowError, RecursionError, NotImplementedError, MemoryError),
)


class Entry(NamedTuple):
    """Anything but a folder. A tar's content must be taken before the next entry is."""

    # With slashes, and with no part that is empty or leads upwards.
    name: str
    size: int
    content: Callable[[], Iterable[bytes]]
    is_file: bool
    # Why its content cannot be had.
    obstacle: str | None = None


def tar_entries(source: Source, stream: io.BufferedReader) -> Generator[Entry]:
    has_ended = False

    class Header(tarfile.TarInfo):
        """tarfile takes a header that is damaged or missing for the end, and says nothing."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
            nonlocal has_ended
            try:
                header = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                # Its subclasses are not public.
                kind = type(error).__name__
                has_ended |= kind == "EOFHeaderError"
                if has_ended and kind in ("EOFHeaderError", "EmptyHeaderError"):
                    raise
                raise damaged(source, "tar") from error
            has_ended = False
            return header

    def content(header: tarfile.TarInfo) -> Iterator[bytes]:
        with _explained(source, "tar"):
            file: Any = archive.extractfile(header)
            yield from blocks_of(file)

    forward: Any = _Forward(stream)
    with _explained(source, "tar"):
        # Joined archives have the end of one before the start of the next.
        archive: Any = tarfile.TarFile(
            fileobj=forward, tarinfo=Header, ignore_zeros=True, encoding="utf-8"
        )
        while header := archive.next():
            # It would keep every header.
            archive.members.clear()
            if not header.isdir():
                name = _plain(header.name)
                yield Entry(name, header.size, partial(content, header), header.isfile())


class _Forward:
    """A stream as a file that seeks only forwards. tarfile's own would take any header's size."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._position = stream, 0

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MOST_HEADER_BYTES:
            raise tarfile.ReadError
        self._position += len(data := self._stream.read(size))
        return data

    def seek(self, position: int) -> None:
        while self._position != position:
            if not self.read(min(position - self._position, BLOCK)):
                raise EOFError


def zip_entries(source: Source, file: IO[bytes]) -> Generator[Entry]:
    def content(info: zipfile.ZipInfo) -> Iterator[bytes]:
        with _explained(source, "zip"):
            if info.compress_type not in _ZIP_METHODS:
                yield from blocks_of(decompressed(source, content(_as_stored(info))))
                return
            with archive.open(info) as opened:
                member: Any = opened
                size = _LZMA_BLOCK if info.compress_type == zipfile.ZIP_LZMA else BLOCK
                yield from iter(partial(member.read1, size), b"")

    with _explained(source, "zip"), zipfile.ZipFile(file) as archive:
        _require_sound(archive.infolist(), file)
        for info in archive.infolist():
            # Some programs on Windows write backslashes.
            if not (name := _zip_name(info).replace("\\", "/")).endswith("/"):
                is_file = not stat.S_ISLNK(info.external_attr >> 16)
                blocks = partial(content, info)
                yield Entry(_plain(name), info.file_size, blocks, is_file, _obstacle(info))


def _require_sound(infos: list[zipfile.ZipInfo], file: IO[bytes]) -> None:
    # Members that share their bytes make a small file unpack to any size.
    overlap = sum(info.compress_size for info in infos) > file.seek(0, io.SEEK_END)
    # zipfile finds the last list of members. In a cut or joined file, that is another archive's.
    file.seek(0)
    starts = (info.header_offset for info in infos)
    if overlap or (file.read(4) == b"PK\3\4" and min(starts, default=1)):
        raise zipfile.BadZipFile


def _as_stored(info: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """For bzip2, which zipfile unpacks with no bound on memory, and zstd, which it may lack."""
    stored = copy(info)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, info.compress_size
    del stored.CRC
    return stored


def _obstacle(info: zipfile.ZipInfo) -> str | None:
    if info.flag_bits & _ZIP_ENCRYPTED:
        return "encrypted"
    if info.compress_type not in (*_ZIP_METHODS, zipfile.ZIP_BZIP2, _ZIP_ZSTD):
        return "compressed in a way that is not read, such as Deflate64"
    return None


def _zip_name(info: zipfile.ZipInfo) -> str:
    # macOS and older versions of zip write UTF-8 without saying so.
    if not info.flag_bits & _ZIP_UTF8:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _plain(name: str) -> str:
    if len(name) > _LONGEST_NAME or "\0" in name:
        raise ValueError
    return "/".join(part for part in name.split("/") if not re.fullmatch(r"\.{0,2}", part))


@contextmanager
def _explained(source: Source, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        hint = " If it was split into parts, join them with zip -s 0." * (kind == "zip")
        raise InputError(f"{damaged(source, kind)}{hint}") from error
