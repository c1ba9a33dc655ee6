"""Programs written for tiktoken catch KeyError where it raises one."""

from tokenloom.errors import InputError


class UnknownKeyError(InputError, KeyError):
    """There is no such model, token or id."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.
