"""A tokenizer in an fsspec store, such as `run` leaves there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from tokenloom.errors import InputError
from tokenloom.formats.files import blaming, check_size
from tokenloom.formats.locating import MAIN_NAMES, MERGES_ENDINGS, RECORD, SETTINGS_NAMES
from tokenloom.storage import Folder


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """The path of a copy of that file or folder. A model's weights beside it are not fetched."""
    folder, file = Folder(url), ""
    if folder.local_path:
        yield folder.location
        return
    if not (names := folder.names()):
        parent, _, file = folder.location.rpartition("/")
        if "://" not in parent or file not in (names := (folder := Folder(parent)).names()):
            raise InputError(f"{url}: there is no such file or folder. Check the URL.")
    wanted = {file, RECORD, *MAIN_NAMES, *SETTINGS_NAMES}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            if name in wanted or name.endswith(MERGES_ENDINGS):
                size = folder.size(name)
                with blaming(f"{folder.location}/{name}"):
                    check_size(size)
                Folder(scratch, synced=False).write(name, folder.read(name))
        try:
            yield os.path.join(scratch, file) if file else scratch
        except InputError as error:
            raise type(error)(str(error).replace(scratch, folder.location)) from error
