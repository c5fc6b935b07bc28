"""Certificates and proxies between a site and its server, and the message for each way in which they fail."""

import ssl
import subprocess
from dataclasses import replace

import pytest

from coward_client.route import proxy_for
from coward_proto.address import Address
from coward_proto.invite import Invite
from coward_server.admin import sites as site_admin
from coward_server.tls.authority import Authority
from rig import PATIENCE, free_address, program, programs, until


@pytest.fixture
def check(coward, tmp_path):
    def run(file, **changes):
        (tmp_path / "changed.invite").write_bytes(replace(Invite.read(file), **changes).encode())
        return coward("join", tmp_path / "changed.invite", "--check")

    return run


def says(ran, status, words):
    return ran.status == status and words in ran.err and ran.err.count("\n") == 1


def shown(rig):
    host, port = rig.settings.address.split(":")
    return ssl.get_server_certificate((host, int(port)))


def test_each_broken_path_has_its_own_message(federation, check):
    rig, other = federation(), federation()
    invite = rig.invite("a")
    assert says(check(invite), 1, "cannot reach the server")
    rig.serve()
    assert "Admitted as a" in check(invite).out
    assert rig.metric("coward_clients_connected") == [0]
    assert says(check(invite, address=rig.settings.address.replace("127.0.0.1", "localhost")), 2, "wrong host name")
    assert says(check(invite, address=rig.settings.metrics_address), 2, "does not speak TLS")
    assert says(check(other.invite("a"), address=rig.settings.address), 2, "is not trusted")
    assert says(check(invite, token="guess"), 2, "does not accept this invite")
    site_admin.revoke(rig.folder, "a")
    assert says(check(invite), 2, "has been revoked")


def test_a_site_gives_up_after_its_retry_time(federation):
    site = federation().join("a", "--retry-seconds", 1)
    assert (site.wait(), "gave up after 1 s: cannot reach" in site.output()) == (1, True)


def test_renewal_needs_no_restart_and_no_new_invite(federation, coward, check):
    rig = federation()
    invite = rig.invite("a")
    Authority(rig.folder.tls).issue_server(["127.0.0.1"], days=-1)
    rig.serve()
    assert check(invite).status == 0  # the server renewed it as it started
    before = shown(rig)
    assert coward("renew", rig.root).status == 0
    until(lambda: shown(rig) != before)
    assert check(invite).status == 0


def test_an_operators_own_certificate_expires_and_is_replaced(federation, check, tmp_path):
    own = Authority(tmp_path / "own")
    own.create()
    own.issue_server(["127.0.0.1"], days=-1)
    files = {"certificate": own.server_certificate_file, "private_key": own.server_key_file, "ca": own.certificate_file}
    rig = federation(**{f"tls__{key}": file for key, file in files.items()})
    rig.serve()
    assert says(check(rig.invite("a")), 1, "has expired")
    own.issue_server(["127.0.0.1"])
    until(lambda: shown(rig) == own.server_certificate_file.read_text())
    assert check(rig.invite("a")).status == 0


def test_with_client_certificates_a_token_alone_is_not_enough(federation, check):
    rig = federation(rounds=1, tls__client_certificates=True)
    rig.serve()
    other = Invite.read(rig.invite("b"))
    assert says(check(rig.invite("a"), client_certificate="", client_key=""), 2, "asks for a client certificate")
    borrowed = check(rig.invite("a"), client_certificate=other.client_certificate, client_key=other.client_key)
    assert says(borrowed, 2, "belongs to another invite")
    assert [site.result(PATIENCE) for site in (rig.site("a"), rig.site("b"))] == [[1], [1]]


def test_a_site_goes_through_https_proxy(federation, check, monkeypatch):
    rig = federation(rounds=1, clients_per_round=1)
    proxy = rig.enter_context(programs.tinyproxy(rig.home))
    rig.serve()
    monkeypatch.setenv("HTTPS_PROXY", f"http://site:wrong@{proxy}")
    refused = check(rig.invite("a"))
    assert says(refused, 1, "through the proxy") and "wrong" not in refused.err
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert check(rig.invite("a")).status == 0
    assert rig.join("a", environment={"HTTPS_PROXY": f"http://site:secret@{proxy}", "NO_PROXY": ""}).wait() == 0
    assert rig.outcomes(1) == {"a": "accepted"}
    assert "Established connection" in (rig.home / "tinyproxy.log").read_text()


def test_check_finds_a_proxy_that_limits_uploads(federation, check):
    rig = federation("rig.tasks:heavy", listen=free_address())
    rig.enter_context(programs.nginx(rig, ""))
    rig.serve()
    assert says(check(rig.invite("a")), 1, "client_max_body_size")


def own_certificate(federation, tmp_path, ca=None):
    own = Authority(tmp_path / "own")
    own.create()
    own.issue_server(["127.0.0.1"])
    files = {
        "certificate": own.server_certificate_file,
        "private_key": own.server_key_file,
        "ca": ca or own.certificate_file,
    }
    return federation(**{f"tls__{key}": file for key, file in files.items()}), own


def test_a_root_in_the_systems_store_alone_is_trusted(federation, check, tmp_path, monkeypatch):
    rig, own = own_certificate(federation, tmp_path, "public")
    rig.serve()
    assert says(check(rig.invite("a")), 2, "is not trusted")
    monkeypatch.setenv("SSL_CERT_FILE", str(own.certificate_file))
    assert check(rig.invite("a")).status == 0


def test_a_key_that_grpc_cannot_use_is_refused_and_the_last_good_one_stays(federation, check, tmp_path):
    rig, own = own_certificate(federation, tmp_path)
    server, invite = rig.serve(), rig.invite("a")
    for count, kind in enumerate((["ed25519"], ["ec", "-pkeyopt", "ec_paramgen_curve:P-521"]), 1):
        files = ["-keyout", own.server_key_file, "-out", own.server_certificate_file]
        subprocess.run(
            [program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=x", "-newkey", *kind, *files],
            check=True,
            capture_output=True,
        )
        until(lambda count=count: server.output().count("gRPC cannot use the key") >= count)
        assert check(invite).status == 0


@pytest.mark.parametrize(
    ("bypassed", "direct"), [("a.org, 10.0.0.0/8", True), ("10.2.0.0/16", False), ("10.1.2.3", True)]
)
def test_no_proxy_takes_ranges(monkeypatch, bypassed, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", bypassed)
    assert (proxy_for(Address.parse("10.1.2.3:8470")) is None) == direct
