"""The find command."""


def find() -> None:
    raise NotImplementedError
