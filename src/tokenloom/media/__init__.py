"""Images and sounds as ids of the same vocabulary as text. See docs/media.md."""

from tokenloom.media.images import patches
from tokenloom.media.learning import learn
from tokenloom.media.sequences import count, decode, encode
from tokenloom.media.spectra import log_mel
from tokenloom.media.vocabulary import id_ranges

__all__ = ["count", "decode", "encode", "id_ranges", "learn", "log_mel", "patches"]
