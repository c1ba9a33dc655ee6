"""Templates that extend base.html, filled so that a user's text stays text."""

import base64
import functools
import hashlib
import re
from importlib import resources

import jinja2
from markupsafe import Markup

from tokenloom.audit import figures
from tokenloom.audit.page import token_view
from tokenloom.audit.page.languages import language_name

# What a browser would hide or act on: controls, changes of direction, and lone surrogates.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def render(template: str, *, package: str | None = None, **values: object) -> str:
    """A served page's `package` adds its templates, static/page.css and static/page.js."""
    return _environment(package).get_template(template).render(values)


def compile_templates() -> None:
    """Does ahead of time what takes most of the first page's."""
    environment = _environment(None)
    for name in environment.list_templates():
        environment.get_template(name)


def content_policy(package: str | None = None) -> str:
    """Only the page's own style and script run, and only a served page may call its server."""
    style, script = _style_and_script(package)
    return (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if package else "")


@functools.cache
def _environment(package: str | None) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, __package__) if name]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        finalize=_inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = _style_and_script(package)
    environment.globals.update(
        style=Markup(style),
        script=Markup(script),
        policy=content_policy(package),
        figures=figures,
        token_view=token_view,
        language_name=language_name,
    )
    environment.filters["hex_byte"] = "0x{:02X}".format
    return environment


@functools.cache
def _style_and_script(package: str | None) -> tuple[str, str]:
    style, script = _static(__package__, "look.css"), _static(__package__, "controls.js")
    if package:
        return style + _static(package, "page.css"), script + _static(package, "page.js")
    return style, script


def _static(package: str, name: str) -> str:
    return (resources.files(package) / "static" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _inert(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
