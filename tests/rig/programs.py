"""Programs from outside Python, each on loopback and ended by its test."""

import json
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager

from rig import ROOT, free_address, listening, program, until


@contextmanager
def running(*command, log, **options):
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _serving(address, *command, log):
    with running(*command, log=log) as process:
        until(lambda: listening(address) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield address


def nginx(rig, directives="client_max_body_size 0;"):
    """At the federation's `address`, in front of its `listen`."""
    tls, file = rig.folder.tls, rig.home / "nginx.conf"
    folders = " ".join(f"{kind}_temp_path {rig.home};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    file.write_text(f"""
        daemon off; master_process off; pid {rig.home}/nginx.pid; events {{}}
        http {{ access_log off; {folders} server {{
            listen {rig.settings.address} ssl http2;
            ssl_certificate {tls}/server.pem; ssl_certificate_key {tls}/server.key;
            {directives}
            location / {{ grpc_pass grpcs://{rig.settings.listen}; }}
        }} }}""")
    return _serving(rig.settings.address, program("nginx"), "-e", "stderr", "-c", file, log=rig.home / "nginx.log")


def tinyproxy(home):
    address, file = free_address(), home / "tinyproxy.conf"
    file.write_text(f"Listen 127.0.0.1\nPort {address.split(':')[1]}\nBasicAuth site secret\nLogLevel Connect\n")
    return _serving(address, program("tinyproxy"), "-d", "-c", file, log=home / "tinyproxy.log")


def prometheus(home, target):
    """With the shipped configuration and rules, scraping `target` each second."""
    address, file, shipped = free_address(), home / "prometheus.yml", ROOT / "deploy/prometheus"
    text = (shipped / "prometheus.yml").read_text().replace("metrics:9470", target).replace("5s", "1s")
    file.write_text(text.replace("alerts.yml", str(shipped / "alerts.yml")))
    flags = [f"--config.file={file}", f"--storage.tsdb.path={home / 'series'}", f"--web.listen-address={address}"]
    return _serving(address, program("prometheus"), *flags, log=home / "prometheus.log")


def query(address, expression):
    """The series that `expression` gives now, as pairs of labels and value. None while Prometheus is starting."""
    try:
        with urllib.request.urlopen(
            f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        ) as reply:
            return [(series["metric"], float(series["value"][1])) for series in json.load(reply)["data"]["result"]]
    except OSError as error:
        assert getattr(error, "code", 503) == 503, error.read()
        return None
