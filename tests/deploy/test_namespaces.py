"""A server and two sites on three machines."""

import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coward.data.official import fetch
from coward_proto import KEEPALIVE_SECONDS, PING_SECONDS
from coward_server.storage.folder import Folder
from rig import PATIENCE, ROOT, program, until
from rig.machines import HOST, Machines

RESET = "OUTPUT -p tcp -j REJECT --reject-with tcp-reset"


def blocks(heading):
    """The code under a heading of the deployment page."""
    section = (ROOT / "docs/deployment.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.fixture
def machines(tmp_path):
    with Machines(tmp_path) as made:
        yield made


def hand_over(machines, site, name):
    invite = machines.server.home / f"{name}.invite"
    until(lambda: "listening on" in machines.server.output())
    shutil.copy(invite, site.home)


@pytest.mark.parametrize("route", ["direct", "nginx"])
def test_the_deployment_page_works_word_for_word(machines, route):
    server = machines.server
    server.run("mkdir srv; mount --bind srv /srv")
    if route == "direct":
        server.run(blocks("The server")[0])
    else:
        program("nginx")
        server.run(
            "for folder in /etc/nginx/conf.d /var/log/nginx /var/lib/nginx /run; do mount -t tmpfs none $folder; done"
        )
        server.start("nginx -g 'daemon off;'")
        init, configuration, reload = blocks("Behind nginx")
        server.run(init)
        (server.home / "coward.conf").write_text(configuration)
        server.run(f"cp coward.conf /etc/nginx/conf.d/coward.conf\n{reload}")
    shells = {server: server.start(blocks("Invite and serve")[0])}

    images, labels = fetch("digits", "train")
    for half, name in enumerate(("site-a", "site-b")):
        site = machines.site(name)
        for row in range(half, 200, 2):
            (folder := site.home / "images" / str(labels[row])).mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 * images[row]).astype(np.uint8)).save(folder / f"{row}.png")
        hand_over(machines, site, name)
        shells[site] = site.start(blocks("A site")[0].replace("site-a", name))

    for machine, shell in shells.items():
        assert shell.wait(PATIENCE) == 0, machine.output()
    verdicts = Folder(server.home / "srv/fed").ledger.verdicts()
    assert [(item.round, item.client) for item in verdicts if item.scores] == [
        (number, name) for number in range(1, 6) for name in ("site-a", "site-b")
    ]


def test_loss_and_a_link_cut_in_mid_upload_cost_no_training(machines):
    program("iptables"), program("tc")
    server, lossy, cut = machines.server, machines.site("lossy"), machines.site("cut")
    server.run(
        f"coward init fed --task rig.tasks:heavy --set address={HOST}:8470 --set defence=none --set rounds=2 "
        "--set clients_per_round=2; for name in lossy cut; do coward invite fed $name --out $name.invite; done"
    )
    lossy.run(
        "for way in INPUT OUTPUT; do iptables -A $way -m statistic --mode nth --every 20 --packet 0 -j DROP; done"
    )
    cut.run("tc qdisc add dev wire root tbf rate 8mbit burst 32k latency 200ms")
    shells, folder = {server: server.start("coward serve fed")}, Folder(server.home / "fed")
    for site, name in ((lossy, "lossy"), (cut, "cut")):
        hand_over(machines, site, name)
        shells[site] = site.start(f"python -m rig.counting_site {name}.invite")

    def parts():
        return [file.stat().st_size for file in folder.spool.iterdir()]

    until(lambda: len(sizes := parts()) == 2 and min(sizes) > 0 and max(sizes) > 6_000_000 > min(sizes))
    cut.run(f"iptables -A {RESET}")
    until(lambda: "trying again" in cut.output())
    cut.run(f"tc qdisc del dev wire root; iptables -D {RESET}")

    for machine, shell in shells.items():
        assert shell.wait(PATIENCE) == 0, machine.output()
    assert [verdict.outcome for verdict in folder.ledger.verdicts()] == ["accepted"] * 4
    assert re.findall(r"trained (\d)", cut.output()) == ["1", "2"]


@pytest.mark.slow
def test_40_mb_cross_a_slow_link_that_is_cut_twice(machines):
    """At 64 kB/s each way, so it takes half an hour. A cut lasts until both ends have given the connection up."""
    server, site, limit = machines.server, machines.site("slow"), "root tbf rate 512kbit burst 16k limit 256k"
    server.run(
        f"coward init fed --task rig.tasks:forty --set address={HOST}:8470 --set defence=none --set rounds=1 "
        "--set clients_per_round=1; coward invite fed slow --out slow.invite; "
        f"tc qdisc add dev port1 {limit}"
    )
    site.run(f"tc qdisc add dev wire {limit}")
    serving, folder = server.start("coward serve fed"), Folder(server.home / "fed")
    hand_over(machines, site, "slow")
    training = site.start("python -m rig.counting_site slow.invite")

    def carried():
        fields = Path(f"/proc/{site.pid}/net/dev").read_text().partition("wire:")[2].split()
        return int(fields[0]), int(fields[8])

    for way in (0, 1):
        until(lambda way=way: carried()[way] > 20e6, seconds=1200, pause=1)
        server.run("ip link set port1 down")
        start, warned = time.monotonic(), site.output().count("trying again")
        until(lambda: not folder.ledger.fact("activity")["connected"], pause=1)
        print(
            f"\nthe server noticed a cut after {time.monotonic() - start:.0f} s, of {KEEPALIVE_SECONDS + PING_SECONDS}"
        )
        until(lambda warned=warned: site.output().count("trying again") > warned, pause=1)
        server.run("ip link set port1 up")
    assert (training.wait(1200), serving.wait(PATIENCE)) == (0, 0), site.output()
    print(f"with all headers: {carried()[0] / 40e6:.3f} times the model down, and {carried()[1] / 40e6:.3f} times up")
    assert [verdict.outcome for verdict in folder.ledger.verdicts()] == ["accepted"] and max(carried()) <= 1.2 * 40e6
