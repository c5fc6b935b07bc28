"""The ledger's sites: who is admitted, with which token, and who is in quarantine."""

import hashlib

from coward_server.storage.ledger.database import Database, now
from coward_server.storage.ledger.records import SiteRecord

_LIVE = "EXISTS (SELECT 1 FROM tokens WHERE site = name AND live)"


def token_digest(token: str) -> str:
    """Tokens are 256 random bits, so a plain hash is as hard to reverse as a slow one."""
    return hashlib.sha256(token.encode()).hexdigest()


class SiteLedger(Database):
    def sites(self) -> dict[str, SiteRecord]:
        """In the order of invitation."""
        rows = self.query(f"SELECT name, invited_at, quarantined, withdrawing, {_LIVE} FROM sites ORDER BY rowid")
        return {
            name: SiteRecord(
                name=name, invited_at=invited_at, quarantined=bool(held), withdrawing=bool(asked), revoked=not live
            )
            for name, invited_at, held, asked, live in rows
        }

    def admitted(self) -> set[str]:
        return {row[0] for row in self.query("SELECT site FROM tokens WHERE live")}

    def quarantined(self) -> set[str]:
        return {row[0] for row in self.query("SELECT name FROM sites WHERE quarantined")}

    def live_tokens(self) -> set[str]:
        return {row[0] for row in self.query("SELECT sha256 FROM tokens WHERE live")}

    def invited_addresses(self) -> set[str]:
        return {row[0] for row in self.query("SELECT DISTINCT address FROM tokens WHERE live")}

    def owner(self, digest: str) -> tuple[str, bool] | None:
        """The site that a token was made for, and whether the token still works."""
        rows = self.query("SELECT site, live FROM tokens WHERE sha256 = ?", digest)
        return (rows[0][0], bool(rows[0][1])) if rows else None

    def admit(self, name: str, digest: str, address: str) -> None:
        """Any earlier token of the site stops working. Its quarantine and its record stay."""
        with self.transaction():
            self.change("INSERT OR IGNORE INTO sites (name, invited_at) VALUES (?, ?)", name, now())
            self.change("UPDATE tokens SET live = 0 WHERE site = ?", name)
            self.change("INSERT INTO tokens VALUES (?, ?, ?, 1)", digest, name, address)
            self.record("invite", f"to {address}", site=name)

    def revoke(self, name: str, reason: str) -> None:
        with self.transaction():
            self.change("UPDATE tokens SET live = 0 WHERE site = ?", name)
            self.record("revoke", reason, site=name)

    def quarantine(self, name: str, reason: str) -> None:
        with self.transaction():
            self.change("UPDATE sites SET quarantined = 1 WHERE name = ?", name)
            self.record("quarantine", reason, site=name)

    def release(self, name: str, reason: str) -> None:
        with self.transaction():
            self.change(
                "UPDATE sites SET quarantined = 0, withdrawing = 0, released_in = ? WHERE name = ?",
                self.last_round(),
                name,
            )
            self.record("release", reason, site=name)

    def recent_flags(self, name: str, rounds: int) -> int:
        """Flags among the site's latest `rounds` scored updates since its last release."""
        latest = self.query(
            "SELECT flagged FROM verdicts JOIN sites ON name = client "
            "WHERE client = ? AND flagged NOT NULL AND round > released_in ORDER BY round DESC LIMIT ?",
            name,
            rounds,
        )
        return sum(row[0] for row in latest)
