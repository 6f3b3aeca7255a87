"""Fills a template and writes it as one HTML file that needs no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from loopwarden.base import text
from loopwarden.base.files import replacing
from loopwarden.base.times import moment

templates = Environment(
    loader=PackageLoader("loopwarden.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    counted=text.counted, duration=text.duration, listed=text.listed, number=text.number
)


def when(time: int) -> str:
    return f"{moment(time):%Y-%m-%d %H:%M:%S}"


def write_page(path: Path, template: str, **context: object) -> None:
    page = templates.get_template(template).render(context, when=when)
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
