"""The errors that tokenloom raises. Each message gives the place and the remedy."""


class TokenloomError(Exception):
    """The base of every error that tokenloom raises."""


class InputError(TokenloomError, ValueError):
    """A file, a text or an option is wrong, and the caller can put it right."""


class UnsupportedError(InputError):
    """The input is well formed, but tokenloom cannot reproduce or express it exactly."""
