"""Self-contained HTML pages, and the tables in them. A template extends `base.html`, and every value is escaped."""

from dataclasses import dataclass
from pathlib import Path

import jinja2

from coward.io import atomic


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.headings, ["---"] * len(self.headings), *self.rows]
        return f"**{self.title}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_page(file: Path, template: Path, **values: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    atomic.write(file, templates.get_template(template.name).render(values).encode(), atomic.PUBLIC)
