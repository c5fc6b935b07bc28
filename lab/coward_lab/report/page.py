"""Filling in a page. Every value is escaped."""

from pathlib import Path

from coward.errors import needing
from coward.io import atomic

with needing("lab"):
    import jinja2

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("pages")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def write_page(file: Path, template: str, **values: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    atomic.write(file, _PAGES.get_template(template).render(values).encode(), atomic.PUBLIC)
