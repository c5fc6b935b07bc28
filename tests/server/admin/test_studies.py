"""Several studies on one set of invites."""

import json
import shutil

import coward as library
from coward_server.storage.folder import Folder
from rig.clinics import patients, study


def revoked(coward, root):
    return {site["name"]: site["revoked"] for site in json.loads(coward("status", root, "--json").out)["sites"]}


def test_sites_that_stay_take_part_in_each_study_that_fits_and_all_studies_export(federation, coward, tmp_path):
    rig, join = study(federation, tmp_path, {"a": patients(0), "b": patients(1)}, rounds=4)
    sites = [join(name, "--stay", "--hold-out", 0.25, "--save", tmp_path / f"{name}.safetensors") for name in "ab"]
    assert rig.serve().wait() == 0

    images = rig.sibling(coward, "images", "rig.tasks:task", clients_per_round=3, quorum=1, linger_seconds=0)
    second = rig.sibling(coward, "second", sample=tmp_path / "sample.csv", ignore="ward", training__rate=0.05)
    late, server = rig.site("c"), rig.command("serve", images, "--stay")
    assert late.result(120) == [1, 2]  # and nobody waited out gather_seconds for the two
    assert all("sitting this study out" in site.output() for site in sites)
    refused = rig.command("serve", second)
    assert refused.wait() == 1 and "stop that server first" in refused.output()
    server.terminate(), server.wait()
    coward("revoke", images, "c")
    assert rig.command("serve", second).wait() == 0

    studies = [rig.root, images, second]
    assert [coward("export", root, root / "model.safetensors").status for root in studies] == [0, 0, 0]
    assert len({Folder(root).key_file.read_bytes() for root in studies}) == 3
    assert [Folder.open(root).ledger.last_round() for root in studies] == [4, 2, 2]
    saved = [tmp_path / "a.safetensors", *tmp_path.glob("a-*.safetensors")]
    figures = [library.load(file).evaluate(tmp_path / "b.csv") for file in saved]
    assert figures == [library.load(root / "model.safetensors").evaluate(tmp_path / "b.csv") for root in studies[::2]]

    assert coward("report", rig.root, second, "--out", page := tmp_path / "both.html").status == 0
    assert "training.rate" in page.read_text() and "training.momentum" not in page.read_text()
    for root in studies[::2]:
        for site in json.loads(coward("status", root, "--json").out)["sites"][:2]:
            assert f"{site['final']['shared']['accuracy']:.1%}" in page.read_text()


def test_an_invite_or_a_revocation_in_any_study_holds_for_all(federation, coward, tmp_path):
    rig = federation()
    rig.invite("a"), rig.invite("b"), rig.invite("c")
    second = rig.sibling(coward, "second", "rig.tasks:task")
    third = rig.sibling(coward, "third", "rig.tasks:task", other=second)
    coward("revoke", third, "a"), coward("invite", second, "d", "--out", tmp_path / "d.invite")
    assert [revoked(coward, root) for root in (rig.root, second, third)] == [
        {"a": True, "b": False, "c": False, "d": False}
    ] * 3

    moved = shutil.move(third, tmp_path / "moved")
    coward("revoke", rig.root, "b"), coward("invite", rig.root, "c", "--replace", "--out", tmp_path / "c.invite")
    server = rig.command("serve", moved)
    for name in "abc":
        site = rig.join(name)
        assert site.wait() == 2 and "revoked" in site.output()
    renewed = [rig.site(name, invite=tmp_path / f"{name}.invite") for name in "cd"]
    assert [site.result(120) for site in renewed] == [[1, 2]] * 2 and server.wait() == 0
    coward("revoke", second, "d")
    assert revoked(coward, moved)["d"]


def test_a_study_cannot_have_another_address_than_its_invites(federation, coward, tmp_path):
    flags = "--sites-from", federation().root, "--task", "rig.tasks:task", "--set", "address=localhost:1"
    ran = coward("init", tmp_path / "new", *flags)
    assert ran.status == 2 and "invites hold the address" in ran.err and not (tmp_path / "new").exists()


def test_a_site_that_does_not_stay_never_sends_to_another_study(federation, coward, tmp_path):
    rig, join = study(federation, tmp_path, {"a": patients(0)}, rounds=10**5)
    second, site = rig.sibling(coward, "second", sample=tmp_path / "sample.csv", clients_per_round=1), join("a")
    rig.serve(), rig.wait_for_round(1), rig.server.kill()
    rig.command("serve", second)
    assert site.wait() == 1 and "now runs another study" in site.output()
    assert Folder.open(second).ledger.last_round() == 0


def test_two_studies_of_one_model_keep_their_local_layers_apart(federation, coward, tmp_path):
    same = {"local_layers": "classifier", "seed": 0, "clients_per_round": 1}
    rig, join = study(federation, tmp_path, {"a": patients(0)}, **same)
    second = rig.sibling(coward, "second", sample=tmp_path / "sample.csv", **same)
    kept = []
    for root in (rig.root, second):
        site = join("a", environment={"XDG_STATE_HOME": str(tmp_path / "state")})
        assert (rig.command("serve", root).wait(), site.wait()) == (0, 0)
        kept.append({file: file.read_bytes() for file in (tmp_path / "state").rglob("*.safetensors")})
    assert len(kept[0]) == 1 and kept[0].items() < kept[1].items()
