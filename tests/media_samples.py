"""Seeded pictures and sounds, and their bytes in any format."""

import io

import numpy as np
import soundfile
from PIL import Image


def picture(seed=0, size=(150, 90)):
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def saved(image, format="PNG", **options):
    image.save(data := io.BytesIO(), format, **options)
    return data.getvalue()


def chirp(seconds=1.0, rate=16_000):
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * time * (200 + 1500 * time / seconds))).astype(np.float32)


def recorded(samples, rate=16_000, format="WAV", subtype=None):
    soundfile.write(data := io.BytesIO(), samples, rate, subtype, format=format)
    return data.getvalue()
