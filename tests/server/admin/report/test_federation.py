"""`coward report` on a federation."""

from importlib.metadata import version

from rig.browser import shown
from rig.federation import nudge, poison


def test_the_operator_sees_everything_and_a_site_only_its_own_outcomes(coward, federation):
    hostile = "<script>$\\x$</script>"
    rig = federation(defence="coward", clients_per_round=4, rounds=3)
    for name, train in {
        "ordinary-a": nudge(1e-3),
        "ordinary-b": nudge(1e-3),
        "c": nudge(1e-3),
        hostile: poison,
    }.items():
        rig.site(name, train)
    assert rig.serve().wait() == 0
    coward("quarantine", rig.root, hostile, "--reason", "for the operator alone")

    assert coward("report", rig.root).status == coward("report", rig.root, "--site", hostile).status == 0
    flagged = [item for item in rig.ledger.verdicts(client=hostile) if item.flagged]
    whole, own = ((rig.root / name).read_text() for name in ("report.html", "site-report.html"))
    assert all("<script>" not in page and "&lt;script&gt;" in page and "quarantine" in page for page in (whole, own))
    assert f"{len(flagged)} flagged" in own and flagged and rig.folder.key().hex() not in whole
    for private in ("ordinary-a", "the evidence, ", "threshold", "for the operator alone", "<img"):
        assert private in whole and private not in own

    for width in (400, 1200):
        seen = shown(rig.root / "report.html", width)
        assert hostile in seen["text"] and len(seen["pictures"]) >= 3 and all(seen["pictures"])
        assert (seen["scripts"], seen["fetched"], seen["overflow"]) == (0, 0, 0)


def test_the_first_screen_concludes_for_a_clean_a_doubted_and_a_withdrawn_federation(coward, federation):
    rig = federation(defence="coward", clients_per_round=3)

    def first_screen(rounds=None, names=""):
        if rounds:
            coward("set", rig.root, f"rounds={rounds}", f"clients_per_round={len(names)}")
            for name in names:
                rig.site(name, nudge(1e-3))
            assert rig.serve().wait() == 0
        assert coward("report", rig.root).status == 0
        return (rig.root / "report.html").read_text().partition("<h2>")[0]

    clean = first_screen(1, "abc")
    for said in (
        "Every update in this model passed",
        rig.ledger.head().model_sha256,
        version("coward-fl"),
        "Not checked",
    ):
        assert said in clean
    coward("quarantine", rig.root, "c")
    assert "Do not use this model: it holds updates of c" in first_screen()
    coward("withdraw", rig.root, "c", "--reason", "its labels were tampered with")
    healed = first_screen(6, "ab")
    assert (
        "Updates of c were taken out" in healed and "The operator asked for it: its labels were tampered with" in healed
    )
