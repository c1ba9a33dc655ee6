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

# What a browser would hide or act on: controls, changes of direction, and lone surrogates.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = _static("look.css"), _static("controls.js")
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    environment.globals.update(
        style=Markup(style),
        script=Markup(script),
        policy=policy,
        figures=figures,
        token_view=token_view,
    )
    environment.filters["hex_byte"] = "0x{:02X}".format
    return environment


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _inert(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
