"""The rank files behind OpenAI's encoding names: found in a cache, or downloaded and verified."""

import hashlib
import os
import tempfile
from contextlib import suppress

from tokenloom.errors import TokenloomError
from tokenloom.io import caches
from tokenloom.io.disk import writing_aside
from tokenloom.tokenizer.formats.locating import Sources

DIGESTS = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}
_SHARED_RANKS = {"gpt2": "r50k_base", "p50k_edit": "p50k_base", "o200k_harmony": "o200k_base"}
NAMES = (*DIGESTS, *_SHARED_RANKS)
# What an encoding adds to the ranks that it shares is a file too, so that the contents of a
# tokenizer's files always tell it from every other.
ADDITIONS_ENDING = ".encoding.json"
_ADDRESS = "https://openaipublic.blob.core.windows.net/encodings"
_LARGEST = 16 * 2**20


def fetch(name: str) -> Sources:
    additions = os.path.join(os.path.dirname(__file__), "encodings", name + ADDITIONS_ENDING)
    ranks = _rank_file(_SHARED_RANKS.get(name, name))
    return Sources(ranks, (additions,) if os.path.exists(additions) else ())


def _rank_file(name: str) -> str:
    """If it can, a path that no other user can change between the check and the reading."""
    file, data, exposed = f"{name}.tiktoken", None, ""
    ours = os.path.join(caches.cache_folder("encodings"), file)
    for place in (_tiktokens_copy, lambda _: ours, _spare_copy):
        with suppress(OSError):
            if found := _published(path := os.path.realpath(place(file)), name):
                if caches.stays_put(path):
                    return path
                data, exposed = found, path
    if data is None:
        address = f"{(os.environ.get('TOKENLOOM_ENCODINGS_URL') or _ADDRESS).rstrip('/')}/{file}"
        data = _download(address, ours)
        if hashlib.sha256(data).hexdigest() != DIGESTS[name]:
            raise TokenloomError(
                f"{address} did not send the published file: its SHA-256 differs. "
                f"Try again, or save a good copy as {ours}."
            )
    with suppress(OSError):
        if exposed != os.path.realpath(ours) and caches.stays_put(exposed := _write(data, ours)):
            return exposed
    try:
        return _write(data, os.path.join(caches.spare_folder("encodings"), file))
    except OSError as error:
        if exposed:
            return exposed
        raise caches.unwritable(os.path.dirname(ours), "XDG_CACHE_HOME", error) from error


def _write(data: bytes, path: str) -> str:
    caches.make_folder(os.path.dirname(path))
    with writing_aside(path, synced=False, private=True) as file:
        file.write(data)
        # It is public, so other users need not download it again.
        os.fchmod(file.fileno(), 0o644)
    return os.path.realpath(path)


def _spare_copy(file: str) -> str:
    return os.path.join(caches.spare_folder("encodings", make=False), file)


def _tiktokens_copy(file: str) -> str:
    folder = (
        os.environ.get("TIKTOKEN_CACHE_DIR")
        or os.environ.get("DATA_GYM_CACHE_DIR")
        or os.path.join(tempfile.gettempdir(), "data-gym-cache")
    )
    key = hashlib.sha1(f"{_ADDRESS}/{file}".encode(), usedforsecurity=False)
    return os.path.join(folder, key.hexdigest())


def _published(path: str, name: str) -> bytes | None:
    # Opening a pipe would wait for a writer.
    with open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
        data = file.read(_LARGEST)
    return data if data and hashlib.sha256(data).hexdigest() == DIGESTS[name] else None


def _download(address: str, destination: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(address, timeout=30) as response:
            return bytes(response.read(_LARGEST))
    except (OSError, HTTPException, ValueError) as error:
        raise TokenloomError(
            f"Cannot download {address} ({error}). "
            f"Check the connection, or save a copy of that file as {destination}."
        ) from error
