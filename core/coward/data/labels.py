"""Classes as people spell them."""

import re
import unicodedata
from collections.abc import Sequence

from coward.errors import unknown


def class_number(name: str, classes: Sequence[str]) -> int:
    """The label for a class as a person spells it: in any case or Unicode form, with any separators, or by number."""
    if name in classes:
        return classes.index(name)
    matches = [number for number, known in enumerate(classes) if folded(known) == folded(name)]
    if len(matches) == 1:
        return matches[0]
    if name.isdecimal() and int(name) < len(classes) and not any(known.isdecimal() for known in classes):
        return int(name)
    raise unknown("class", name, classes)


def folded(name: str) -> str:
    """The same for every spelling of one name. A sign is no separator: -1 is not 1, nor A- the same as A."""
    text = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", re.sub(r"(?<=.)[\s_/-]+(?=.)", " ", text))
