"""Self-contained HTML pages. A template extends `base.html`, and every value is escaped."""

from pathlib import Path

import jinja2

from coward.io import atomic


def write_page(file: Path, template: Path, **values: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    atomic.write(file, templates.get_template(template.name).render(values).encode(), atomic.PUBLIC)
