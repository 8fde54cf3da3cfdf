"""Fills in the templates of the HTML pages. Each page holds its own style and script, and may load nothing else."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from no_grad_lint import __version__
from no_grad_lint.model.code_spans import split_code_spans
from no_grad_lint.report.origin import Origin
from no_grad_lint.report.page_parts import Level, overall, page_id
from no_grad_lint.report.safety import escape_controls

_PLACE = re.compile(r"([\w./-]+):(\d+)(?::\d+)?")


class _Piece(NamedTuple):
    """A part of a sentence."""

    text: str
    is_code: bool = False
    url: str | None = None


def render_page(template: str, origin: Origin, **values: Any) -> str:
    """Fill in a template, which is named by its path in the package. The result is ASCII, to suit any console."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("no_grad_lint", ""),
        autoescape=True,
        finalize=_without_controls,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(pieces=functools.partial(_pieces, origin), json=_as_json, overall=overall)
    environment.filters.update(fields=Level._asdict)
    environment.globals.update(page_id=page_id)
    style = _asset("page.css")
    script = _asset("page.js")
    policy = f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    page = environment.get_template(template).render(
        values, origin=origin, style=style, script=script, policy=policy, version=__version__
    )
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _pieces(origin: Origin, sentence: str) -> Iterator[_Piece]:
    """Cut a sentence into code, places in the source, and the rest."""
    for text, is_code in split_code_spans(sentence):
        start = 0
        for place in () if is_code else _PLACE.finditer(text):
            if url := origin.url_of(place[1], place[2]):
                yield from (_Piece(text[start : place.start()]), _Piece(place[0], url=url))
                start = place.end()
        yield _Piece(text[start:], is_code)


def _as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _without_controls(value: Any) -> Any:
    """Keep users' text from reordering the page or acting on a log that the page is printed to."""
    if type(value) is str:  # What a macro has rendered is of a subclass, and has been through here.
        return "\n".join(map(escape_controls, value.split("\n")))
    return value


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="ascii")


def _hash_source(text: str) -> str:
    """Return what a content security policy names an inline style or script by."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
