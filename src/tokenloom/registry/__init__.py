"""Named versions of tokenizers in a database, and `load`, which resolves any source."""
