"""Where files are kept, and writing them so that an interrupted write never looks finished."""

from tokenloom.storage.folders import Folder, is_url
from tokenloom.storage.outputs import (
    require_free_file,
    require_free_folder,
    staged_folder,
    write_file,
)

__all__ = [
    "Folder",
    "is_url",
    "require_free_file",
    "require_free_folder",
    "staged_folder",
    "write_file",
]
