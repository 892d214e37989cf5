"""Filling the templates. Jinja escapes every value, so that a user's text stays text."""

import json
from functools import cache
from typing import Any

import jinja2

from canter.runs.folder import REPORT_MARK


def render_page(template: str, title: str, summary: str, **values: Any) -> str:
    page = _environment().get_template(template)
    return page.render(mark=REPORT_MARK, title=title, summary=summary, **values)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("canter.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["as_text"] = as_text
    return environment
