"""The errors that tokenloom raises. Each message gives the place and the remedy."""

import re

# A password may hold "/" and "@", so it runs to the last "@". Digits and a "/" are a port instead.
_LOGIN = re.compile(r"(?<=://)(?!USER:PASSWORD@)[^\s/:\[]*:(?!\d+/)\S*@")


def without_passwords(text: str) -> str:
    """With the user and password taken out of each URL that has them."""
    return _LOGIN.sub("", text)


class TokenloomError(Exception):
    """The base of every error that tokenloom raises."""

    def __init__(self, *args: object) -> None:
        # Messages end up in logs and bug reports, and many quote what the caller or a library said.
        super().__init__(*(without_passwords(a) if isinstance(a, str) else a for a in args))


class InputError(TokenloomError, ValueError):
    """A file, a text or an option is wrong, and the caller can put it right."""


class UnsupportedError(InputError):
    """The input is well formed, but tokenloom cannot reproduce or express it exactly."""


class UnfilledError(InputError):
    """A corpus is too small for the number of tokens that was asked for. It can fill `reached`."""

    reached = 0

    @classmethod
    def at(cls, reached: int, message: str) -> "UnfilledError":
        # Not an argument of the constructor, through which errors are pickled.
        error = cls(message)
        error.reached = reached
        return error
