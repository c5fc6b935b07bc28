"""The operator's actions on sites. Each works beside a running server, which sees it within a second."""

import secrets
import unicodedata
from collections.abc import Callable
from pathlib import Path

from coward.errors import InputError, unknown
from coward.io import atomic
from coward_proto.invite import Invite
from coward_server.admin.assurance import command
from coward_server.admin.siblings import share_sites
from coward_server.config.settings import MAX_SITES
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import SiteRecord
from coward_server.storage.ledger.sites import token_digest
from coward_server.tls.certificates import Certificates

MAX_NAME_LENGTH = 64


def invite(folder: Folder, name: str, deliver: Callable[[bytes], object], *, replace: bool = False) -> Invite:
    """Admits a site, and hands its invite to `deliver`. If that fails, the site is not admitted."""
    name = _normal(name)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(f"a site's name is 1 to {MAX_NAME_LENGTH} printable characters, not {name[:80]!r}")
    settings = folder.settings()
    if not folder.ledger.admitted():
        with Checkpoints(folder).reading():
            Checkpoints(folder).verify(folder.ledger.head(), guard=False)
    certificates = Certificates(folder, settings)
    token = secrets.token_urlsafe(32)
    digest = token_digest(token)
    certificate, key = certificates.authority.issue_client(digest) if settings.tls.client_certificates else ("", "")
    ca = certificates.trusted()
    made = Invite(
        name=name, address=settings.address, token=token, ca=ca, client_certificate=certificate, client_key=key
    )
    with folder.ledger.transaction():
        admitted = folder.ledger.admitted()
        if name in admitted and not replace:
            raise InputError(f"{name!r} is already invited; --replace makes a new invite and ends the old one")
        if len(admitted - {name}) >= MAX_SITES:
            raise InputError(f"a federation holds at most {MAX_SITES} sites")
        folder.ledger.admit(name, digest, settings.address)
        deliver(made.encode())
    share_sites(folder)
    return made


def invite_to_file(folder: Folder, name: str, file: Path, *, replace: bool = False) -> Invite:
    """A token cannot be recovered, so a file is overwritten only if it is an earlier invite of the same site."""

    def deliver(content: bytes) -> None:
        if file.exists() and not _is_invite_of(file, _normal(name), folder):
            raise InputError(f"{file} already exists; remove it, or choose another name")
        file.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(file, content)

    return invite(folder, name, deliver, replace=replace)


def revoke(folder: Folder, name: str, reason: str = "") -> bool:
    """Like `quarantine` and `release`, returns whether anything changed."""
    with folder.ledger.transaction():
        site = find(folder, name)
        if not site.revoked:
            folder.ledger.revoke(site.name, reason)
    share_sites(folder)
    return not site.revoked


def quarantine(folder: Folder, name: str, reason: str = "") -> bool:
    with folder.ledger.transaction():
        site = find(folder, name)
        if not site.quarantined:
            folder.ledger.quarantine(site.name, reason or "by hand")
    return not site.quarantined


def release(folder: Folder, name: str, reason: str = "") -> bool:
    with folder.ledger.transaction():
        site = find(folder, name)
        if site.quarantined:
            folder.ledger.release(site.name, reason)
        elif not site.trusted and (latest := folder.ledger.latest_verdict(site.name)) and latest.flagged:
            raise InputError(
                f"{site.name} is not in quarantine: the defence is leaving it out. `coward explain` says why, and "
                f"`{command('trust', folder.root, site.name, '--reason', 'WHY')}` takes it back"
            )
    return site.quarantined


def trust(folder: Folder, name: str, reason: str) -> bool:
    """Takes a site back. From the round in progress on, its verdicts are recorded and not acted on."""
    if not reason.strip():
        raise InputError("say with --reason why the site is trusted; it goes in the ledger")
    with folder.ledger.transaction():
        site = find(folder, name)
        if site.revoked:
            raise InputError(f"{site.name} is revoked; invite it again first")
        if not site.trusted:
            folder.ledger.release(site.name, reason, trusted=True)
    return not site.trusted


def find(folder: Folder, name: str) -> SiteRecord:
    sites = folder.ledger.sites()
    if _normal(name) not in sites:
        raise unknown("site", name, sites)
    return sites[_normal(name)]


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _is_invite_of(file: Path, name: str, folder: Folder) -> bool:
    try:
        owner = folder.ledger.owner(token_digest(Invite.read(file).token))
    except ValueError:
        return False
    return owner is not None and owner[0] == name
