"""Opens a file or its bytes, and tells an image from a sound by how it starts."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any, Literal

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.io.signatures import IMAGES, SOUNDS
from tokenloom.pipeline.sources import cannot_read

Modality = Literal["image", "audio"]
Source = bytes | str | os.PathLike[str]

# Only these reach a decoder.
_SIGNATURES: dict[tuple[Modality, str], bytes] = {
    **{("image", name): signature for name, signature in IMAGES.items()},
    **{("audio", name): signature for name, signature in SOUNDS.items()},
}
NOUNS = {"image": "an image", "audio": "a sound"}


class UnknownFormatError(UnsupportedError):
    """The file does not start as any image or sound that we read."""


@dataclass(frozen=True)
class MediaFile:
    name: str
    modality: Modality
    format: str
    stream: IO[bytes]

    def damaged(self, reason: object) -> InputError:
        return InputError(
            f"{self.name} cannot be read as {self.format.upper()}: {str(reason).rstrip('.')}. "
            "Get a good copy, or save it again."
        )


@contextmanager
def opened(source: Source, name: str, wanted: Modality | None = None) -> Iterator[MediaFile]:
    """`name` is what messages call bytes. A file is called by its path."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield _recognised(io.BytesIO(source), name, wanted)
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name} is {source!r:.80}. Give a file's path or its bytes.")
    name = os.fspath(source)
    try:
        with open(source, "rb") as file:
            yield _recognised(file if file.seekable() else io.BytesIO(file.read()), name, wanted)
    except OSError as error:
        raise cannot_read(name, error) from error


def library(module: str) -> Any:
    try:
        return import_module(module)
    # soundfile raises an OSError where it finds no libsndfile.
    except (ImportError, OSError) as error:
        raise InputError(
            f"Images and sounds need {module}, which does not load ({error}). "
            "Install it: pip install 'tokenloom[media]'."
        ) from error


def _recognised(stream: IO[bytes], name: str, wanted: Modality | None) -> MediaFile:
    head = stream.read(32)
    stream.seek(0)
    for (modality, format_name), signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            if wanted not in (None, modality):
                raise InputError(f"{name} is {NOUNS[modality]}. Give {NOUNS[wanted]} here.")
            return MediaFile(name, modality, format_name, stream)
    if not head:
        raise UnknownFormatError(f"{name} is empty. Get a good copy.")
    formats = ", ".join(format_name.upper() for _, format_name in _SIGNATURES)
    raise UnknownFormatError(
        f"{name} is not an image or a sound that tokenloom reads. Convert it to one of {formats}."
    )
