"""What Prometheus scrapes. All that the ledger holds is read from it, so a restart or a revocation shows at once."""

import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from coward.defence.registry import CONDITIONS
from coward_proto.address import Address
from coward_server.config.in_force import InForce
from coward_server.rounds.best import last_round
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.evaluations import finals, summarise
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import OUTCOMES, SiteRecord

PHASES = ("plant", "collect", "inspect", "aggregate", "commit")
BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)
RECENT_ROUNDS = 5


class Meter:
    """The measurements that last only as long as the process."""

    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._phases = Histogram(
            "coward_round_phase_seconds",
            "Time in each phase of a round.",
            ["phase"],
            buckets=BUCKETS,
            registry=registry,
        )
        transfers = Counter("coward_transfer_bytes", "Model bytes sent and received.", ["direction"], registry=registry)
        self.sent, self.received = transfers.labels("sent").inc, transfers.labels("received").inc
        self.certificate_expiry = Gauge(
            "coward_certificate_expiry_timestamp_seconds", "When the server's certificate expires.", registry=registry
        )
        for phase in PHASES:
            self._phases.labels(phase)

    def observe(self, seconds: Mapping[str, float]) -> None:
        for phase, spent in seconds.items():
            self._phases.labels(phase).observe(spent)

    @contextmanager
    def exporting(self, ledger: Ledger, in_force: InForce, clients: ClientManager) -> Iterator[None]:
        """Raises `OSError` if the port cannot be bound."""
        self.registry.register(_LedgerCollector(ledger, in_force, clients))
        address = Address.parse(in_force.settings.metrics_address)
        server, _ = prometheus_client.start_http_server(address.port, address.host, self.registry)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()


class _LedgerCollector(prometheus_client.registry.Collector):
    def __init__(self, ledger: Ledger, in_force: InForce, clients: ClientManager) -> None:
        self._ledger = ledger
        self._in_force = in_force
        self._clients = clients
        self._started = time.time()

    def collect(self) -> list[Metric]:
        connected = self._clients.connected()
        with self._ledger.transaction(write=False):
            sites = [site for site in self._ledger.sites().values() if not site.revoked]
            own = [*self._federation(sites, connected), *self._counts(sites), *self._sites(sites, connected)]
            return [*own, *self._evaluations(sites), *self._finals(sites)]

    def _federation(self, sites: list[SiteRecord], connected: set[str]) -> Iterator[Metric]:
        settings, head, last = (
            self._in_force.settings,
            self._ledger.head(),
            self._ledger.round(self._ledger.last_round()),
        )
        progress = max(self._started, datetime.fromisoformat(last.committed_at).timestamp())
        allowance = settings.gather_seconds + settings.deadline_seconds + settings.pace_seconds
        rounds = last_round(self._ledger, settings)
        for name, meaning, value in (
            ("round", "The last committed round.", last.number),
            ("rounds", "The last round that will be run.", rounds),
            ("finished", "1 once the last round is committed.", last.number >= rounds),
            ("healing_rounds", "Rounds that the model still needs, after a withdrawal.", head.healing),
            ("quorum", "The fewest uploads that make a round.", settings.needed),
            ("observe_only", "1 if flagged updates are aggregated too.", settings.observe_only),
            ("clients_connected", "Sites connected now.", len(connected)),
            ("clients_admitted", "Sites invited and not revoked.", len(sites)),
            ("clients_unreported", "Sites past max_site_series.", len(sites[settings.max_site_series :])),
            ("watermark_strength", "Share of the watermark that the last broadcast held.", head.watermark_strength),
            ("model_accuracy", "On validation_data.", head.accuracy),
            ("model_balanced_accuracy", "On validation_data.", head.metrics.get("balanced_accuracy")),
            ("model_auc", "On validation_data.", head.metrics.get("auc")),
            ("round_retrying", "1 while the open round is being tried again.", bool(self._clients.trouble)),
            ("progress_timestamp_seconds", "The last commit, or the server's start if that is later.", progress),
            ("round_allowance_seconds", "The gather time, the deadline and the pace, added up.", allowance),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"coward_{name}", meaning, value=float(value))

        states = GaugeMetricFamily("coward_defence_state", "1 for the defence's state.", labels=["state"])
        for state in CONDITIONS:
            states.add_metric([state], state == self._clients.condition)
        yield states

        verdicts = self._ledger.verdicts(round=last.number)
        outcomes = GaugeMetricFamily(
            "coward_round_updates", "Outcomes in the last committed round.", labels=["outcome"]
        )
        for outcome in OUTCOMES:
            outcomes.add_metric([outcome], sum(verdict.outcome == outcome for verdict in verdicts))
        yield outcomes

    def _evaluations(self, sites: list[SiteRecord]) -> Iterator[Metric]:
        reported = summarise(self._ledger)
        losses = GaugeMetricFamily(
            "coward_client_loss", "The held-out loss that the site last reported.", labels=["client"]
        )
        recall = GaugeMetricFamily("coward_class_recall", "The median of the sites' held-out recall.", labels=["class"])
        lowest = GaugeMetricFamily("coward_client_lowest_recall", "Of the site's weakest class.", labels=["client"])
        figures = GaugeMetricFamily(
            "coward_client_metric", "Other figures that it reported.", labels=["client", "metric"]
        )
        for site in sites[: self._in_force.settings.max_site_series]:
            if not (own := reported.sites.get(site.name)):
                continue
            if own.loss is not None:
                losses.add_metric([site.name], own.loss)
            if own.recall:
                lowest.add_metric([site.name], min(own.recall.values()))
            for name, value in own.metrics.items():
                figures.add_metric([site.name, name], value)
        for name, value in reported.recall.items():
            recall.add_metric([name], value)
        yield from (losses, recall, lowest, figures)

    def _finals(self, sites: list[SiteRecord]) -> Iterator[Metric]:
        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"coward_client_final_{name}", meaning, labels=["client", "model", *labels])

        accuracy = family("accuracy", "Held-out, of the site's model: alone, shared or own.")
        bounds = family("accuracy_bound", "The ends of that accuracy's 95% interval.", "bound")
        losses, found = family("loss", "Held-out, of the same models."), finals(self._ledger)
        for site in sites[: self._in_force.settings.max_site_series]:
            for model, item in found.get(site.name, {}).items():
                for metric, value in ((accuracy, item.accuracy), (losses, item.loss)):
                    if value is not None:
                        metric.add_metric([site.name, model], value)
                for bound, value in zip(("low", "high"), item.interval or (), strict=False):
                    bounds.add_metric([site.name, model, bound], value)
        yield from (accuracy, bounds, losses)

    def _counts(self, sites: list[SiteRecord]) -> Iterator[Metric]:
        """Sites past the cap are added up under the empty name, which no site can have."""
        counts, cap = self._ledger.outcome_counts(undone=True), self._in_force.settings.max_site_series
        tallies = {site.name: counts[site.name] for site in sites[:cap]}
        if sites[cap:]:
            tallies[""] = sum((counts[site.name] for site in sites[cap:]), Tally())
        updates = CounterMetricFamily("coward_updates", "Updates by outcome.", labels=["client", "outcome"])
        for name, tally in tallies.items():
            for outcome in OUTCOMES:
                updates.add_metric([name, outcome], tally[outcome])
        yield updates

    def _sites(self, sites: list[SiteRecord], connected: set[str]) -> Iterator[Metric]:
        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"coward_client_{name}", meaning, labels=["client", *labels])

        present = family("connected", "1 while the site is connected.")
        quarantined = family("quarantined", "1 while the site is in quarantine.")
        trusted = family("trusted", "1 while the site's verdicts are recorded and not acted on.")
        withdrawn = family("withdrawn", "1 while the site is withdrawn.")
        holdings = self._ledger.holdings()
        flagged = family("flagged", "1 if the site's latest scored update was flagged.")
        scored = family("scored", "1 once an update of the site has been scored.")
        held = family("in_model", "The count of its updates that the current model holds.")
        recent = family("recent_flags", f"Flags on the site's latest {RECENT_ROUNDS} scored updates.")
        scores = family("score", "The site's latest score.", "signal")
        thresholds = family("threshold", "The threshold that the latest score was held against.", "signal")
        for site in sites[: self._in_force.settings.max_site_series]:
            verdict = self._ledger.latest_verdict(site.name)
            present.add_metric([site.name], site.name in connected)
            quarantined.add_metric([site.name], site.quarantined)
            trusted.add_metric([site.name], site.trusted)
            withdrawn.add_metric([site.name], site.name in holdings and holdings[site.name].withdrawn)
            flagged.add_metric([site.name], bool(verdict and verdict.flagged))
            scored.add_metric([site.name], verdict is not None)
            held.add_metric([site.name], holdings[site.name].in_model if site.name in holdings else 0)
            recent.add_metric([site.name], self._ledger.recent_flags(site.name, RECENT_ROUNDS))
            for metric, values in ((scores, verdict.scores), (thresholds, verdict.thresholds)) if verdict else ():
                for signal, value in values.items():
                    metric.add_metric([site.name, signal], value)
        yield from (present, quarantined, trusted, withdrawn, flagged, scored, held, recent, scores, thresholds)
