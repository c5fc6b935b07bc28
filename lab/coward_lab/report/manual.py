"""Keeps the manual's tables equal to the committed results: `python -m coward_lab.report.manual PAGE...`.

A page holds the tables of a CSV file from `coward report` between `<!-- results: PATH -->` and `<!-- end -->`.
In place of `results`, `summary`, `attacks` and `ablation` set each defended run beside its undefended twin, and `paper`
sets each run beside the published one. `gains`, `pooled` and `accuracies` are for real sites with no attacker.
`KEY=VALUE` after `PATH` keeps the rows that have that. Both may be patterns.
"""

import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from coward.io.csv import load_rows
from coward_lab.report import gains, outcomes
from coward_lab.report.tables import beside_the_paper, scoreboards

_TABLES = {
    "results": scoreboards,
    "summary": outcomes.summary,
    "attacks": outcomes.by_attack,
    "ablation": outcomes.ablation,
    "paper": beside_the_paper,
    "gains": gains.gains,
    "pooled": gains.beside_pooled,
    "accuracies": gains.accuracies,
}
_BLOCK = re.compile(
    r"(<!-- (?P<kind>\w+): (?P<file>\S+)(?: (?P<key>\S+)=(?P<value>\S+))? -->\n).*?<!-- end -->", re.DOTALL
)


def refreshed(page: Path) -> str:
    def tables(block: re.Match[str]) -> str:
        rows = [row for file in sorted(page.parent.glob(block["file"])) for row in load_rows(file)]
        kept = [row for row in rows if not block["key"] or fnmatchcase(str(row.get(block["key"], "")), block["value"])]
        return block[1] + "\n".join(table.markdown() for table in _TABLES[block["kind"]](kept)) + "<!-- end -->"

    return _BLOCK.sub(tables, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        Path(name).write_text(refreshed(Path(name)), encoding="utf-8")
