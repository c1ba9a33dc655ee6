"""A sound to log-mel frames, as Whisper defines them."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tokenloom.errors import InputError
from tokenloom.media.files import MediaFile, Source, opened
from tokenloom.media.sounds import RATE, read_samples

BANDS = 80
_WINDOW = 400
_HOP = 160
_WHISPER_SAMPLES = 30 * RATE
_FRAMES_AT_ONCE = 2048
# Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def log_mel(sound: Source) -> NDArray[np.float32]:
    """Whisper's input without its padding, shaped (frames, 80): a frame for each whole 10 ms."""
    with opened(sound, "The sound", "audio") as file:
        return frames_of(file)


def frame_count(samples: int, file: MediaFile) -> int:
    if samples < _HOP:
        raise InputError(f"{file.name} is shorter than one frame. Give at least 10 ms of sound.")
    return samples // _HOP


def frames_of(file: MediaFile) -> NDArray[np.float32]:
    samples = read_samples(file)
    count = frame_count(len(samples), file)
    if (silence := min(_WHISPER_SAMPLES - len(samples), 2 * _WINDOW)) > 0:
        # Whisper pads to 30 s. The last frames reach into that silence, and may be the loudest.
        samples = np.pad(samples, (0, silence))
    samples = np.pad(samples, _WINDOW // 2, "reflect")
    windows = sliding_window_view(samples, _WINDOW)[::_HOP][:-1]
    frames = np.empty((len(windows), BANDS), np.float32)
    for start in range(0, len(windows), _FRAMES_AT_ONCE):
        some = slice(start, start + _FRAMES_AT_ONCE)
        frames[some] = np.log10(np.maximum(_band_powers(windows[some]), 1e-10))
    np.maximum(frames, frames.max() - 8, out=frames)
    frames += 4
    frames /= 4
    return frames[:count]


def _band_powers(windows: NDArray[np.float32]) -> NDArray[np.float64]:
    spectrum = np.fft.rfft(windows * np.hanning(_WINDOW + 1)[:-1])
    power = np.ascontiguousarray((spectrum.real**2 + spectrum.imag**2).T)
    filters = _filters()
    bands = np.zeros((BANDS, len(windows)))
    # Not a matrix product, whose order of additions is up to BLAS.
    for band, frequency in zip(*filters.nonzero(), strict=True):
        bands[band] += filters[band, frequency] * power[frequency]
    return bands.T


@cache
def _filters() -> NDArray[np.float64]:
    """Triangles of equal area, evenly spaced in mels."""
    mels = np.linspace(0, _KNEE_MELS + np.log(RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, BANDS + 2)
    ratios = np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp(_LOG_STEP * (mels - _KNEE_MELS)))
    corners = sliding_window_view(_KNEE_HERTZ * ratios, 3)
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    return np.array([np.interp(hertz, at, (0, 2 / (at[2] - at[0]), 0)) for at in corners])
