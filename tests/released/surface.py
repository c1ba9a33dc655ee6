"""The public surface as lines of text. Run it to add what is new to surface.txt."""

import inspect
import tempfile
from pathlib import Path

import typer

import tokenloom
from tokenloom import cli, media
from tokenloom.service.app import create_app
from tokenloom.service.exchange import STREAM_PATH
from tokenloom.service.settings import Settings

RECORD = Path(__file__).with_name("surface.txt")
# Other parts of the package use these. No page offers them, so they may change.
INTERNAL = {"Corpus.chat", "Corpus.options", "Corpus.sections"}


def recorded():
    return set(RECORD.read_text().splitlines())


def present():
    lines = set(_command("tokenloom", typer.main.get_command(cli._app())))
    for name in tokenloom.__all__:
        value = getattr(tokenloom, name)
        lines.update(_callable(name, value))
        if inspect.isclass(value):
            for member in vars(value):
                if not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
                    lines.update(_callable(f"{name}.{member}", getattr(value, member)))
    for name in media.__all__:
        lines.update(_callable(f"media.{name}", getattr(media, name)))
    lines.update(_routes(_openapi()))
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


def _openapi():
    tok = tokenloom.load(RECORD.with_name("stored") / "tokenizer-1-bpe")
    with tempfile.TemporaryDirectory() as folder:
        tokenloom.Registry(place := f"{folder}/registry.db").publish("any", tok)
        front = create_app(Settings(registry=place))
        return front.others.openapi()


def _routes(document):
    yield f"WEBSOCKET {STREAM_PATH}"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (route := f"{method.upper()} {path}")
            for parameter in operation.get("parameters", ()):
                yield f"{route} {parameter['in']} {parameter['name']}"
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from _fields(f"{route} body", body["schema"], document)


def _fields(name, schema, document):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for choice in schema.get("anyOf", ()):
        yield from _fields(name, choice, document)
    for field, inner in schema.get("properties", {}).items():
        yield f"{name}.{field}"
        yield from _fields(f"{name}.{field}", inner, document)


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | present())))
