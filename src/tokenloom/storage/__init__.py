"""Where files are kept, and writing them so that an interrupted write never looks finished."""

from tokenloom.storage.folders import Folder, is_url
from tokenloom.storage.outputs import staged_folder, write_file

__all__ = ["Folder", "is_url", "staged_folder", "write_file"]
