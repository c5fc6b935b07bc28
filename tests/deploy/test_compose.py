"""The real Dockerfile and compose files, driven through the Docker SDK. Run with `make test-deploy`."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager

import docker
import numpy as np
import pytest

from coward.data.official import fetch
from rig import ROOT, free_address, programs, until
from rig.federation import KEY

pytestmark = pytest.mark.docker
SITES = [f"site-{number}" for number in range(1, 7)]


@pytest.fixture(scope="module")
def engine():
    try:
        client = docker.from_env()
        client.ping()
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine answers: {error}")
    return client


class Project:
    def __init__(self, engine, file, environment):
        self.name, self.prometheus = f"coward-test-{secrets.token_hex(4)}", free_address()
        ports = {"COWARD_PROMETHEUS_PORT": self.prometheus, "COWARD_GRAFANA_PORT": free_address()}
        self._environment = os.environ | {key: port.split(":")[1] for key, port in ports.items()} | environment
        self._engine, self._file = engine, ROOT / "deploy" / file

    def compose(self, *arguments):
        command = ["docker", "compose", "--file", self._file, "--project-name", self.name, *arguments]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def up(self):
        """Less Grafana, where its image is missing."""
        services = json.loads(self.compose("config", "--format", "json"))["services"]
        if "grafana" in services and not self._engine.images.list(services["grafana"]["image"]):
            del services["grafana"]
        self.compose("up", "--detach", *services)

    def container(self, service):
        labels = [f"com.docker.compose.project={self.name}", f"com.docker.compose.service={service}"]
        return self._engine.containers.list(all=True, filters={"label": labels})[0]

    def state(self, service):
        return self.container(service).attrs["State"]

    def ask(self, command):
        return json.loads(self.container("server").exec_run(["coward", command, "/federation", "--json"]).output)

    def wait_for_round(self, number):
        until(lambda: any(value >= number for _, value in self.query("coward_round")), seconds=600, pause=0.5)

    def query(self, expression):
        return programs.query(self.prometheus, expression) or []

    def wait_for_exit(self, service):
        until(lambda: self.state(service)["Status"] == "exited", seconds=600, pause=1)
        assert self.state(service)["ExitCode"] == 0, self.container(service).logs().decode()


@contextmanager
def project(engine, file, **environment):
    made = Project(engine, file, {key: str(value) for key, value in environment.items()})
    try:
        yield made
    finally:
        print(made.compose("logs", "--tail", "5"))
        made.compose("down", "--volumes", "--timeout", "2")


def test_the_demo_catches_its_attacker_and_survives_kills(engine):
    with project(engine, "docker-compose.yml", COWARD_ROUNDS=24, COWARD_PACE_SECONDS=4) as demo:
        demo.compose("run", "--rm", "setup")
        fix_key = f"open('/federation/key', 'wb').write({KEY!r})"
        demo.compose("run", "--rm", "--entrypoint", "python", "setup", "-c", fix_key)
        demo.up()
        for service in ["server", "prometheus", *SITES]:
            until(lambda service=service: demo.state(service)["Health"]["Status"] == "healthy", pause=1)
            container = demo.container(service)
            assert container.exec_run(["id", "-u"]).output.strip() != b"0"
            assert all(port["HostIp"] == "127.0.0.1" for ports in container.ports.values() for port in ports or [])
        for site in SITES:
            assert [mount["Name"] for mount in demo.container(site).attrs["Mounts"]] == [f"{demo.name}_{site}"]
        reading = ["python", "-c", "import socket; socket.create_connection(('server', 9470), 5)"]
        assert demo.container("site-1").exec_run(reading).exit_code != 0, "a site can read its scores"

        until(lambda: demo.query('ALERTS{alertstate="firing", client="site-6"}'), seconds=600, pause=1)
        assert demo.query('max_over_time(coward_client_flagged{client="site-6"}[1h]) == 1')
        for victim, number in (("site-2", 14), ("server", 17)):
            demo.wait_for_round(number)
            demo.container(victim).kill()
            demo.container(victim).wait()
            demo.container(victim).start()
        demo.wait_for_round(20)
        before = demo.ask("verdicts")
        demo.compose("down")
        demo.up()

        for site in SITES:
            demo.wait_for_exit(site)
        assert (demo.ask("status")["round"], demo.ask("status")["finished"]) == (24, True)
        assert demo.ask("verdicts")[: len(before)] == before
        report = demo.container("server").exec_run(["coward", "report", "/federation"])
        assert report.exit_code == 0 and b"MPLCONFIGDIR" not in report.output, report.output
        ever = demo.query('max_over_time(ALERTS{alertstate="firing", client!=""}[1h])')
        assert {labels["client"] for labels, _ in ever} == {"site-6"}


def test_a_server_alone_and_a_site_alone_train_a_users_task(engine, tmp_path):
    (task := tmp_path / "task").mkdir()
    (task / "mine.py").write_text((ROOT / "tests/rig/tasks.py").read_text())
    images, labels = fetch("digits", "test")
    np.savez(tmp_path / "images.npz", x=images, y=labels)
    with project(engine, "docker-compose.server.yml", COWARD_TASK_DIR=task, COWARD_PUBLISH=free_address()) as server:
        settings = ["address=server:8470", "listen=0.0.0.0:8470", "metrics_address=metrics:9470", "rounds=2"]
        flags = [part for setting in [*settings, "clients_per_round=1"] for part in ("--set", setting)]
        server.compose("run", "--rm", "server", "init", "/federation", "--task", "mine:task", *flags)
        server.up()
        invite = tmp_path / "a.invite"
        invite.write_text(server.compose("exec", "-T", "server", "coward", "invite", "/federation", "a", "--out", "-"))
        given = {"COWARD_INVITE": invite, "COWARD_DATA": tmp_path / "images.npz", "COWARD_TASK_DIR": task}
        with project(engine, "docker-compose.site.yml", COWARD_TASK="mine:task", **given) as site:
            site.up()
            engine.networks.get(f"{server.name}_default").connect(site.container("site"))
            site.wait_for_exit("site")
        server.wait_for_round(2)


@pytest.mark.parametrize(
    ("file", "overlay", "service"),
    [("", ".gpu", "server"), (".server", ".gpu", "server"), (".site", ".site.gpu", "site")],
)
def test_each_gpu_file_asks_for_a_cuda_image_and_a_device(engine, file, overlay, service):
    both = Project(engine, f"docker-compose{file}.yml", {"COWARD_INVITE": "/invite", "COWARD_DATA": "/images"})
    merged = both.compose("--file", ROOT / f"deploy/docker-compose{overlay}.yml", "config", "--format", "json")
    found = json.loads(merged)["services"][service]
    assert (found["image"].endswith("-cuda"), found["build"]["args"]["TORCH_INDEX"]) == (True, "")
    assert found["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
