"""The public surface as lines of text. Run it to add what is new to surface.txt."""

import inspect
from pathlib import Path

import typer

import tokenloom
from tokenloom import cli, media

RECORD = Path(__file__).with_name("surface.txt")


def recorded():
    return set(RECORD.read_text().splitlines())


def present():
    lines = set(_command("tokenloom", typer.main.get_command(cli._app())))
    for name in tokenloom.__all__:
        value = getattr(tokenloom, name)
        lines.update(_callable(name, value))
        if inspect.isclass(value):
            for member in vars(value):
                if not member.startswith("_"):
                    lines.update(_callable(f"{name}.{member}", getattr(value, member)))
    for name in media.__all__:
        lines.update(_callable(f"media.{name}", getattr(media, name)))
    return lines


def _callable(name, value):
    yield name
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return
    for place, parameter in enumerate(p for p in parameters if p.name != "self"):
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"{name}({parameter.name}=)"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {parameter.name})"


def _command(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | present())))
