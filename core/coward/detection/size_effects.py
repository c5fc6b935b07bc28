"""The allowance of a site that has always been large. One giant among five lies off any line through the others.

It is the lesser of what the site's size could explain and what its accepted updates have needed. By size alone, a
large site could behave at first, and then hide an attack in an allowance that it never used.
"""

from collections.abc import Mapping
from dataclasses import dataclass

SIZE = "size"
SLACK = 1.4  # times the size that a site is known for
GREATEST = 3.0  # twenty times the usual norm
SIZE_STEP, NEED_STEP = 0.1, 0.25  # the most that one update adds once the defence is calibrated; a need's is in spreads


@dataclass(frozen=True)
class SizeEffects:
    """For each large site: its `SIZE`, and for each signal how far above the level its positions have lain."""

    known: Mapping[str, Mapping[str, float]]

    def explained(self, site: str, size: float) -> float:
        """The part of `size` that the site is known for."""
        return max(0.0, min(size, SLACK * min(self.of(site, SIZE), GREATEST)))

    def of(self, site: str, what: str) -> float:
        return self.known.get(site, {}).get(what, 0.0)

    def after(self, seen: Mapping[str, Mapping[str, float]], spreads: Mapping[str, float] | None) -> "SizeEffects":
        """`spreads` are each signal's, or None while calibrating. After that, a stature can only be earned slowly."""

        def moved(what: str, was: float, now: float) -> float:
            if spreads is None:
                return max(was, now) if what == SIZE else max(0.0, (was + 2 * now) / 3)
            step = SIZE_STEP if what == SIZE else NEED_STEP * spreads[what]
            return max(0.0, was + min(max(now - was, -step), step))

        latest = {
            site: {what: moved(what, self.of(site, what), now) for what, now in found.items()}
            for site, found in seen.items()
        }
        return SizeEffects({site: found for site, found in {**self.known, **latest}.items() if found[SIZE] > 0})
