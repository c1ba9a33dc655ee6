"""Temporary files and folders. When their disk is full, the error names it and not the output.

One that is made `inside` an output's folder is on the output's disk, so its errors pass unchanged.
"""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tokenloom.io.disk import DiskFullError, cannot_write_temporary


class _Explained(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise cannot_write_temporary(error) from error


class _Nameless(io.BufferedRandom):
    def close(self) -> None:
        # Nobody can read what is still in the buffer, and on a full disk it would fail again.
        self.raw.close()


def temporary_file(inside: str | os.PathLike[str] | None = None) -> io.BufferedRandom:
    """It has no name, so a killed process leaves nothing behind."""
    if inside:
        return tempfile.TemporaryFile(dir=inside)
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            return _Nameless(_Explained(os.dup(file.fileno()), "r+"))
    except OSError as error:
        raise cannot_write_temporary(error) from error


def temporary_folder(inside: str | os.PathLike[str] | None = None) -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(dir=inside) if inside else _explained_folder()


@contextmanager
def _explained_folder() -> Iterator[str]:
    try:
        made = tempfile.TemporaryDirectory()
    except OSError as error:
        raise cannot_write_temporary(error) from error
    with made as folder:
        try:
            yield folder
        except DiskFullError as error:
            if error.is_in(folder):
                raise cannot_write_temporary(error.reason) from error
            raise
