"""The clean command."""


def clean() -> None:
    raise NotImplementedError
