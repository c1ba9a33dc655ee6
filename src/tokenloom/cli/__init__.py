"""The `tokenloom` command: one thin shell for each function.

Only the module of the command that is named is imported, so that none pays for another's start-up.
"""

import io
import logging
import os
import signal
import sys
from importlib import import_module
from types import FrameType, ModuleType
from typing import Annotated, NoReturn

import typer

from tokenloom import __version__
from tokenloom.cli.help import Commands, Options
from tokenloom.cli.options import with_groups
from tokenloom.cli.recipe_file import with_recipe_file
from tokenloom.cli.terminal import MessageHandler, tell
from tokenloom.errors import InputError, TokenloomError

_FAILED = 1
_BAD_INPUT = 2
# Under each heading of --help: a command's module, and its summary. The module has a function of
# the command's name, or else a `group` of subcommands.
_COMMANDS = {
    "The main job": {
        "run": ("corpus_commands", "Turn a corpus into a tokenizer, token shards and a report."),
    },
    "Use a tokenizer": {
        "encode": ("text_commands", "Print a text's ids."),
        "decode": ("text_commands", "Print the text that ids stand for."),
        "show": ("text_commands", "Show a text as coloured tokens with their ids."),
        "count": ("corpus_commands", "Count the tokens in a corpus, or on standard input."),
        "chunk": ("chunk_command", "Cut documents into chunks that fit a number of tokens."),
        "convert": (
            "tokenizer_commands",
            "Write a tokenizer in another format, with the same ids.",
        ),
        "search": ("model_commands", "Find the chunks of a corpus that are nearest to a query."),
    },
    "Make or change a tokenizer": {
        "train": ("corpus_commands", "Learn a tokenizer from a corpus, or from word counts."),
        "tune": ("tune_command", "Search for the tokenizer that suits a corpus best."),
        "extend": ("tokenizer_commands", "Add tokens for new text or terms, keeping every old id."),
        "prune": ("tokenizer_commands", "Drop the tokens that a corpus uses least."),
        "rename": ("tokenizer_commands", "Give a reserved token another spelling, keeping its id."),
        "resize": ("model_commands", "Write a model again for another tokenizer, and fit it."),
        "media": ("media_commands", "Turn images and sounds into ids."),
    },
    "Prepare training data": {
        "clean": ("clean_command", "Write the cleaned documents of a corpus, with their fields."),
        "build": ("corpus_commands", "Encode a corpus into token shards."),
        "verify": ("dataset_commands", "Check every file of a dataset against its manifest."),
        "find": ("find_command", "Find the documents of a dataset that hold a text or an id."),
        "remove": ("remove_command", "Take documents out of a dataset."),
    },
    "Judge a tokenizer": {
        "report": ("report_command", "Show what tokenizers cost and lose on a corpus."),
        "diff": ("diff_commands", "Say what changes when tokenizer B replaces A."),
        "check": ("model_commands", "Check that a tokenizer fits a model and a dataset."),
        "evaluate": ("model_commands", "Measure language models' bits per byte on a corpus."),
        "profile": ("drift_commands", "Save the token and length counts of corpora and datasets."),
        "drift": ("drift_commands", "Tell whether text has moved away from a baseline, and how."),
    },
    "Run in production": {
        "registry": ("registry_commands", "Keep versions of tokenizers, and promote them."),
        "serve": ("serve_command", "Serve tokenizers over HTTP."),
    },
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Text is read as UTF-8 whatever the locale, so it is written that way too.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    logging.getLogger("tokenloom").addHandler(MessageHandler())
    signal.signal(signal.SIGTERM, _unwind)
    named = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    try:
        _app(named)(prog_name="tokenloom")
    except TokenloomError as error:
        _fail(str(error), _BAD_INPUT if isinstance(error, InputError) else _FAILED)
    except MemoryError:
        _fail("Out of memory. Use less input, or a machine with more.", _FAILED)
    except OSError as error:
        # What could not be written would fail again, with a traceback, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _fail(str(error), _FAILED)


def _app(only: str | None = None) -> typer.Typer:
    """With `only`, every other command is just a line for --help, and is not imported."""
    app = typer.Typer(
        cls=Commands,
        add_completion=False,
        no_args_is_help=True,
        # Plain messages, in which a user's square brackets are not taken for markup.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_tokenloom)
    for heading, commands in _COMMANDS.items():
        for name, (module_name, summary) in commands.items():
            if only in (None, name):
                _add(app, name, import_module(f"tokenloom.cli.{module_name}"))
            else:
                app.command(name, short_help=summary, rich_help_panel=heading)(lambda: None)
    return app


def _add(app: typer.Typer, name: str, module: ModuleType) -> None:
    if hasattr(module, "group"):
        app.add_typer(module.group, name=name)
        return
    command = with_groups(getattr(module, name))
    if name == "run":
        command = with_recipe_file(command)
    # So that `decode -100` is told about its id, and not about an unknown option.
    settings = {"ignore_unknown_options": name == "decode"}
    app.command(cls=Options, context_settings=settings)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tokenloom {__version__}")
        raise typer.Exit


def _tokenloom(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train tokenizers, encode exactly and fast, and build token datasets.

    `tokenloom COMMAND --help` lists a command's options.
    """


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    """Leave as Ctrl-C does, so that unfinished output is removed on the way."""
    sys.exit(128 + number)


def _fail(message: str, code: int) -> NoReturn:
    tell(f"Error: {message}")
    sys.exit(code)
