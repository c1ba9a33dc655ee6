"""A stand-in for tiktoken: `from tokenloom.compat import tiktoken`."""

from tokenloom.compat.tiktoken.encoding import Encoding, get_encoding, list_encoding_names
from tokenloom.compat.tiktoken.model_names import encoding_name_for_model

__all__ = [
    "Encoding",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
]


def encoding_for_model(model_name: str) -> Encoding:
    return get_encoding(encoding_name_for_model(model_name))
