"""The ledger's sites: who is admitted, with which token, and who is in quarantine or trusted."""

import hashlib
import json
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from datetime import datetime

from coward_server.storage.ledger.database import Database, now
from coward_server.storage.ledger.records import Privacy, SiteRecord, Token

_LIVE = "EXISTS (SELECT 1 FROM tokens WHERE site = name AND live)"


def token_digest(token: str) -> str:
    """Tokens are 256 random bits, so a plain hash is as hard to reverse as a slow one."""
    return hashlib.sha256(token.encode()).hexdigest()


class SiteLedger(Database):
    def sites(self) -> dict[str, SiteRecord]:
        """In the order of invitation."""
        rows = self.query(
            f"SELECT name, invited_at, quarantined, withdrawing, trusted, {_LIVE} FROM sites ORDER BY rowid"
        )
        return {
            name: SiteRecord(
                name=name,
                invited_at=invited_at,
                quarantined=bool(held),
                withdrawing=bool(asked),
                trusted=bool(trusted),
                revoked=not live,
            )
            for name, invited_at, held, asked, trusted, live in rows
        }

    def admitted(self) -> set[str]:
        return {row[0] for row in self.query("SELECT site FROM tokens WHERE live")}

    def seconds_since_invite(self) -> float:
        latest = self.query("SELECT max(time) FROM events WHERE action = 'invite'")[0][0]
        return abs(time.time() - datetime.fromisoformat(latest).timestamp()) if latest else math.inf

    def quarantined(self) -> set[str]:
        return {row[0] for row in self.query("SELECT name FROM sites WHERE quarantined")}

    def trusted(self) -> set[str]:
        return {row[0] for row in self.query("SELECT name FROM sites WHERE trusted")}

    def class_shares(self) -> dict[str, list[float]]:
        rows = self.query("SELECT name, class_shares FROM sites WHERE class_shares NOT NULL")
        return {name: json.loads(shares) for name, shares in rows}

    def set_class_shares(self, shares: Mapping[str, list[float] | None]) -> None:
        with self.transaction() as connection:
            rows = ((item and json.dumps(item), name) for name, item in shares.items())
            connection.executemany("UPDATE sites SET class_shares = ? WHERE name = ?", rows)

    def privacy(self) -> dict[str, Privacy]:
        rows = self.query("SELECT name, privacy FROM sites WHERE privacy NOT NULL")
        return {name: Privacy(*json.loads(claim)) for name, claim in rows}

    def set_privacy(self, claims: Mapping[str, Privacy | None]) -> None:
        """Before the round's verdicts are added. A site that has ever sent an update with no claim has none."""
        with self.transaction() as connection:
            connection.executemany(
                "UPDATE sites SET privacy = ? WHERE name = ? AND (privacy NOT NULL OR NOT EXISTS "
                "(SELECT 1 FROM tallies WHERE client = name AND outcome NOT IN ('missing', 'refused')))",
                ((claim and json.dumps(astuple(claim)), name) for name, claim in claims.items()),
            )

    def tokens(self) -> list[Token]:
        """All that were ever made, in that order."""
        return [Token(*row) for row in self.query("SELECT sha256, site, address, live FROM tokens ORDER BY rowid")]

    def take_over(self, tokens: Iterable[Token], source: str) -> None:
        """Another study's. A token that has ended there ends here, and none ever comes back."""
        with self.transaction():
            known, before = {token.digest: token for token in self.tokens()}, self.admitted()
            for token in tokens:
                if token.digest not in known:
                    self.change("INSERT OR IGNORE INTO sites (name, invited_at) VALUES (?, ?)", token.site, now())
                    self.change("INSERT INTO tokens VALUES (?, ?, ?, ?)", *token)
                elif known[token.digest].live and not token.live:
                    self.change("UPDATE tokens SET live = 0 WHERE sha256 = ?", token.digest)
            for name in sorted(before - (after := self.admitted())):
                self.revoke(name, f"as in {source}")
            for name in sorted(after - before):
                self.record("invite", f"as in {source}", site=name)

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
            self.change("UPDATE sites SET trusted = 0 WHERE name = ?", name)
            self.record("revoke", reason, site=name)

    def quarantine(self, name: str, reason: str) -> None:
        with self.transaction():
            self.change("UPDATE sites SET quarantined = 1, trusted = 0 WHERE name = ?", name)
            self.record("quarantine", reason, site=name)

    def release(self, name: str, reason: str, *, trusted: bool = False) -> None:
        """A withdrawal that the operator has asked for still happens."""
        with self.transaction():
            self.change(
                "UPDATE sites SET quarantined = 0, trusted = ?, released_in = ? WHERE name = ?",
                *(trusted, self.last_round(), name),
            )
            self.record("trust" if trusted else "release", reason, site=name)

    def recent_flags(self, name: str, rounds: int) -> int:
        """Flags among the site's latest `rounds` scored updates since its last release."""
        latest = self.query(
            "SELECT flagged FROM verdicts JOIN sites ON name = client "
            "WHERE client = ? AND flagged NOT NULL AND round > released_in ORDER BY round DESC LIMIT ?",
            name,
            rounds,
        )
        return sum(row[0] for row in latest)
