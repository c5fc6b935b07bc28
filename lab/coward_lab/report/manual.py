"""Keeps the manual's tables equal to the committed results: `python -m coward_lab.report.manual PAGE...`.

A page holds the tables of a CSV file from `coward report` between `<!-- results: PATH -->` and `<!-- end -->`.
With `protection` or `consortium` for `results`, each defended run stands beside its undefended twin.
"""

import re
import sys
from pathlib import Path

from coward.io.csv import load_rows
from coward_lab.report.consortium import consortium
from coward_lab.report.protection import protection
from coward_lab.report.tables import beside_the_paper, scoreboards

_BLOCK = re.compile(r"(<!-- (results|protection|consortium): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: Path) -> str:
    def tables(block: re.Match[str]) -> str:
        rows = load_rows(page.parent / block[3])
        make = {"protection": protection, "consortium": consortium}.get(block[2])
        made = make(rows) if make else scoreboards(rows) + beside_the_paper(rows)
        return block[1] + "\n".join(table.markdown() for table in made) + block[4]

    return _BLOCK.sub(tables, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        Path(name).write_text(refreshed(Path(name)), encoding="utf-8")
