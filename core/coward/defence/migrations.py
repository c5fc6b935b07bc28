"""Every change to the format of a defence's saved state. Format 1 is the first release's."""

import json
from collections.abc import Callable

from coward.errors import InputError
from coward.states import State, nest, pack, unnest, unpack


def _judge_by_sums(saved: State) -> State:
    """Format 2. The history of `coward` keeps its calibration, norms and subspace. Its sums start empty.

    Format 1 pooled all sites' moments, and no site's own can be taken out of those, so the reference starts empty too.
    """
    groups = ("history", "next-history") if unpack(saved["defence"]) == "coward" else ()
    for group in groups:
        if not (old := unnest(group, saved)):
            continue
        was = json.loads(unpack(old["notes"]))
        baselines = {
            signal: {"location": float(old[f"{signal}/level"]), "deviations": old[f"{signal}/deviations"].tolist()}
            for signal in ("collision", "direction")
            if f"{signal}/level" in old
        }
        notes = {"rounds": was["rounds"], "norms": old["norms"].tolist(), "baselines": baselines, "reference": []}
        notes |= {"sites": {site: {} for site in was["record"]}, "sums": {}, "accepted": {}}
        notes["doubts"] = [{"rounds_ago": ago, "site": site} for ago, site in was["doubts"]]
        history = {"notes": pack(json.dumps(notes)), **nest("subspace", unnest("footprint", old))}
        saved = {name: item for name, item in saved.items() if not name.startswith(f"{group}/")} | nest(group, history)
    return saved


def _one_standing(saved: State) -> State:
    """Format 3. The history of `coward` keeps its sums and its reference, and a site that was named stays withdrawn.

    The calibration was of scores that no longer exist, so it starts afresh.
    """
    for key in ("history/notes", "next-history/notes") if unpack(saved["defence"]) == "coward" else ():
        if key not in saved:
            continue
        was = json.loads(unpack(saved[key]))
        sites = {
            name: {
                "standing": "withdrawn" if site.get("named") else "taking part",
                "seen": was["rounds"],
                "accepted": was["accepted"].get(name, []),
            }
            for name, site in was["sites"].items()
        }
        notes = {name: was[name] for name in ("rounds", "norms", "reference", "sums", "doubts")}
        notes |= {"sites": sites, "recent": {}, "present": len(sites), "in_a_crowd": False}
        saved = saved | {key: pack(json.dumps(notes))}
    return saved


MIGRATIONS: dict[int, Callable[[State], State]] = {2: _judge_by_sums, 3: _one_standing}
"""By the format that each one makes, from the one before it."""
FORMAT_VERSION = max(MIGRATIONS)


def migrate(saved: State) -> State:
    """`saved` in today's format."""
    if not {"version", "defence", "fingerprint"} <= saved.keys():
        raise InputError("this is not a defence's saved state: it has no version")
    if (version := int(saved["version"])) > FORMAT_VERSION:
        raise InputError(f"the defence's saved state has format version {version}; upgrade Coward to load it")
    for number in range(max(version, 1) + 1, FORMAT_VERSION + 1):
        saved = MIGRATIONS[number](saved)
    return saved
