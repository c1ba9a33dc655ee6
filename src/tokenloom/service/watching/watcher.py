"""What the rest of the service sees of metrics, drift and rollouts."""

import time

from tokenloom.errors import InputError
from tokenloom.registry import rollouts
from tokenloom.registry.database import Database
from tokenloom.service.catalog import Catalog
from tokenloom.service.exchange import Exchange
from tokenloom.service.refusal import Refusal
from tokenloom.service.settings import Settings
from tokenloom.service.watching import routes, traffic
from tokenloom.service.watching.drifting import DriftWatch, load_baselines
from tokenloom.service.watching.metrics import RequestMetrics, model_metrics, rollout_metrics
from tokenloom.service.watching.running import RunningRollouts
from tokenloom.service.watching.status import ModelStatus, Status

# Drift costs far more to store and to judge than the rest.
_SYNCS_PER_DRIFT = 10


class Watcher:
    router = routes.router

    def __init__(self, settings: Settings, database: Database, catalog: Catalog) -> None:
        self._database, self._catalog = database, catalog
        self._metrics = RequestMetrics()
        self._traffic = traffic.TrafficLog(database)
        self._rollouts = RunningRollouts(catalog)
        baselines = load_baselines(self._baseline_source(each) for each in settings.baseline)
        self._drift = DriftWatch(database, baselines, settings.drift_seconds)
        self._syncs = 0
        self.last_status = routes.LastStatus()
        self.choose = self._rollouts.choose

    def observe(self, exchange: Exchange) -> None:
        served = exchange.served
        context = served.context_length if served else None
        is_over = False
        if context and exchange.tokens > context:
            is_over = any(len(ids) > context for ids in exchange.ids)
        self._metrics.observe(exchange, is_over)
        if served:
            self._traffic.observe(exchange, served.name, is_over, time.time())
            self._rollouts.observe(exchange, served)
            self._drift.observe(exchange, self._catalog.models[served.name])

    def sync(self) -> None:
        now = time.time()
        # First what needs no database, so that no text waits for one.
        self._rollouts.work()
        self._drift.work(now)
        self._rollouts.sync()
        self._traffic.sync(now)
        if self._syncs % _SYNCS_PER_DRIFT == 0:
            self._drift.sync(self._catalog.models.values(), now)
        self._syncs += 1

    def exposition(self) -> bytes:
        """It needs no database."""
        models = [(served, self._drift.status(served)) for served in self._catalog.models.values()]
        shared = [*model_metrics(models), *rollout_metrics(self._rollouts.rollouts)]
        return self._metrics.exposition(shared)

    def status(self) -> Status:
        now = time.time()
        starts, models = traffic.window(now), self._catalog.models.values()
        with self._database.read() as connection:
            counts = [traffic.read_traffic(connection, served.name, starts) for served in models]
            listed = rollouts.listed(connection)
        statuses = [
            ModelStatus(
                served.name,
                served.version,
                served.fingerprint,
                served.context_length,
                traffic.figures_of(part for each in own.values() for part in each.values()),
                traffic.by_period(own, starts),
                traffic.by_route(own),
                self._drift.status(served),
            )
            for served, own in zip(models, counts, strict=True)
        ]
        return Status(now, traffic.PERIOD_SECONDS, traffic.WINDOW_SECONDS, statuses, listed)

    def _baseline_source(self, option: str) -> tuple[str, str]:
        name, _, source = option.partition("=")
        try:
            if source:
                return self._catalog.full_name(name), source
        except Refusal:
            pass
        raise InputError(
            f"--baseline {option!r} is not NAME=FILE for a model that is served. Those are: "
            f"{', '.join(self._catalog.models)}."
        )
