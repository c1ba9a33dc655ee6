"""The remove command."""


def remove() -> None:
    raise NotImplementedError
