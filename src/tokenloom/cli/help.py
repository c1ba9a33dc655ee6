"""`--help` under headings. Typer has those only with rich markup, which would eat brackets."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

_WHOLE = 10_000


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        _write(
            formatter,
            (
                (_heading(command) or "Commands", (name, command.get_short_help_str(_WHOLE)))
                for name, command in self.commands.items()
            ),
        )


class Options(TyperCommand):
    """A command whose own options come before those that it shares with others."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        shared = getattr(self.callback, "headings", {})
        rows = [
            ("Arguments" if each.param_type_name == "argument" else shared.get(each.name), row)
            for each in self.get_params(ctx)
            if (row := each.get_help_record(ctx))
        ]
        rows.sort(key=lambda row: (row[0] != "Arguments", row[0] is not None))
        _write(formatter, ((heading or "Options", row) for heading, row in rows))


def _heading(command: Any) -> str | None:
    return command.rich_help_panel if isinstance(command.rich_help_panel, str) else None


def _write(formatter: Any, rows: Iterable[tuple[str, tuple[str, str]]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for heading, row in rows:
        sections.setdefault(heading, []).append(row)
    for heading, section in sections.items():
        with formatter.section(heading):
            formatter.write_dl(section)
