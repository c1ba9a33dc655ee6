"""A sound file to one channel of samples at 16 kHz."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.media.files import MediaFile, library

RATE = 16_000
MOST_MINUTES = 30
_RATES = range(1_000, 384_001)
_MOST_STORED_SAMPLES = 2**30
_BLOCK_SAMPLES = 2**18
_UNKNOWN_LENGTH = 2**63 - 1
# libsndfile reads what is left of a file that was cut short, and says so only in its log.
_SHORTFALL = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_CUT_SHORT = re.compile(
    # Recorders omit Ogg's end bit and taggers append to it, so neither is enough alone.
    r"lacks an end-of-stream bit.*Junk after the last page|does not match value from 'ds64'",
    re.DOTALL,
)
# A program that writes to a pipe cannot go back to the header, and claims about 2 or 4 GiB.
_PLACEHOLDER_SIZE = 0x7F000000
# libsndfile stops at an MP3's stated or guessed length, which may be a frame short if all is well.
_LONGEST_FRAME = 1441
_MORE_FRAMES = re.compile(rb"\xff[\xe0-\xff].{%d}" % (_LONGEST_FRAME - 1), re.DOTALL)


def sample_count(file: MediaFile) -> int:
    """How many samples `read_samples` gives."""
    if file.format == "MP3":
        return len(read_samples(file))
    with _sound_in(file) as sound:
        return int(sound.frames * RATE // sound.samplerate)


def read_samples(file: MediaFile) -> NDArray[np.float32]:
    with _sound_in(file) as sound:
        rate, stated = sound.samplerate, sound.frames
        resampler = library("soxr").ResampleStream(rate, RATE, 1)
        samples = np.zeros(stated * RATE // rate, np.float32)
        read = written = 0
        while True:
            # Asking for no more than is stated leaves the stream where the decoder stopped.
            wanted = min(_BLOCK_SAMPLES // sound.channels, stated - read)
            block = sound.read(wanted, "float32", always_2d=True)
            if not np.isfinite(block).all():
                raise file.damaged("some samples are not numbers")
            mono = block.mean(axis=1, dtype=np.float64).astype(np.float32)
            if rate != RATE:
                mono = resampler.resample_chunk(mono, last=not len(block))
            mono = mono[: len(samples) - written]
            samples[written : written + len(mono)] = mono
            read, written = read + len(block), written + len(mono)
            if not len(block):
                break
    if file.format == "MP3" and _MORE_FRAMES.match(file.stream.read(_LONGEST_FRAME + 1)):
        raise file.damaged("it goes on past the length that its first frame implies")
    if read < stated and _states_length(file):
        raise file.damaged(f"it ends after {read:,} of its {stated:,} samples")
    return samples[: read * RATE // rate]


def _states_length(file: MediaFile) -> bool:
    """An MP3 does so in an optional first frame, after its tag. Without one, libsndfile guesses."""
    if file.format != "MP3":
        return True
    file.stream.seek(0)
    head = file.stream.read(10)
    tag_size = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    file.stream.seek(tag_size if head.startswith(b"ID3") else 0)
    return bool(re.search(rb"Xing|Info", file.stream.read(64)))


@contextmanager
def _sound_in(file: MediaFile) -> Iterator[Any]:
    soundfile = library("soundfile")
    # Otherwise soundfile seeks after every block, which disturbs the MP3 decoder.
    forward_only = type("Sound", (soundfile.SoundFile,), {"seekable": lambda self: False})
    file.stream.seek(0)
    try:
        with forward_only(_Nameless(file)) as sound:
            _check_header(sound, file)
            yield sound
    except soundfile.LibsndfileError as error:
        raise file.damaged(error.error_string or "the decoder failed") from error


class _Nameless:
    """Hides the suffix, by which soundfile would choose a format."""

    def __init__(self, file: MediaFile) -> None:
        self._stream = file.stream
        self.read, self.tell = file.stream.read, file.stream.tell

    def seek(self, offset: int, whence: int = 0) -> None:
        # A damaged header can point anywhere, and an error cannot pass through the C library.
        try:
            self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            self._stream.seek(0, 2)


def _check_header(sound: Any, file: MediaFile) -> None:
    if sound.frames == _UNKNOWN_LENGTH or _CUT_SHORT.search(sound.extra_info):
        raise file.damaged("it is cut short, or does not state its length")
    for stated, found in _SHORTFALL.findall(sound.extra_info):
        if int(found) < int(stated) < _PLACEHOLDER_SIZE:
            raise file.damaged(f"it ends after {int(found):,} of its {int(stated):,} bytes")
    if sound.samplerate not in _RATES:
        raise UnsupportedError(
            f"{file.name} has {sound.samplerate:,} samples a second. "
            f"Resample it to between {_RATES[0]:,} and {_RATES[-1]:,}."
        )
    minutes, stored = sound.frames / sound.samplerate / 60, sound.frames * sound.channels
    if minutes > MOST_MINUTES or stored > _MOST_STORED_SAMPLES:
        raise InputError(
            f"{file.name} lasts {minutes:,.1f} minutes and has {stored:,} samples. The limits are "
            f"{MOST_MINUTES} minutes and {_MOST_STORED_SAMPLES:,}. Cut it into shorter sounds."
        )
