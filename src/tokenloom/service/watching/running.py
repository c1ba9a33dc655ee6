"""One worker's part in the rollouts: who gets a candidate, and what it does with their texts."""

import hashlib
import logging
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tokenloom.errors import TokenloomError
from tokenloom.registry import rollouts
from tokenloom.registry.database import DatabaseError
from tokenloom.registry.rollout_records import Rollout
from tokenloom.service.catalog import Catalog
from tokenloom.service.exchange import Exchange
from tokenloom.service.served import Served
from tokenloom.service.watching.backlog import Backlog
from tokenloom.service.watching.comparing import Options, compare
from tokenloom.service.watching.tally import Tally

_log = logging.getLogger("tokenloom")


@dataclass(frozen=True, eq=False, slots=True)
class _Trial:
    rollout: Rollout
    current: Served
    candidate: Served

    @property
    def row(self) -> tuple[int, int]:
        return self.rollout.id, self.rollout.step


def place_of(rollout: int, sticky: str) -> float:
    """From 0 up to 1. Callers below the share are in it, so a larger share keeps them all."""
    digest = hashlib.sha256(f"{rollout} {sticky}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6]) / 2**48


class RunningRollouts:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._registry = catalog, catalog.registry
        # Both are replaced whole, since requests read them meanwhile. Trials are by served name.
        self.rollouts: list[Rollout] = []
        self._trials: dict[str, _Trial] = {}
        self._counts: Tally[tuple[int, int]] = Tally()
        self._backlog: Backlog[tuple[_Trial, Options, Sequence[str]]] = Backlog()

    def choose(
        self,
        served: Served,
        sticky: str | None,
        by_fingerprint: bool,
        fingerprint: str | None,
        version: int | None,
    ) -> Served:
        """`fingerprint` and `version` are the request's pins, which count for more than a share."""
        trial = self._trials.get(served.name)
        if trial is None:
            return served
        rollout, candidate = trial.rollout, trial.candidate
        if rollout.plan.kind != "canary" or served.version != rollout.current_version:
            return served
        if fingerprint not in (None, candidate.fingerprint):
            return served
        if version is not None:
            return candidate if version == candidate.version else served
        if fingerprint not in (None, served.fingerprint):
            return candidate
        if rollout.ids_differ and not by_fingerprint:
            return served
        place = random.random() if sticky is None else place_of(rollout.id, sticky)
        return candidate if place < rollout.share else served

    def observe(self, exchange: Exchange, served: Served) -> None:
        trial = self._trials.get(served.name)
        if trial is None:
            return
        has_texts = exchange.replayable and exchange.status == 200
        is_refused = exchange.status == 400
        if trial.rollout.plan.kind == "shadow":
            if has_texts and random.random() < trial.rollout.share:
                self._compare_later(trial, exchange)
        # Limits and overload say nothing of a version.
        elif exchange.status not in (200, 500) and not is_refused:
            return
        elif served.version != trial.candidate.version:
            self._counts.add(trial.row, {"current_requests": 1, "current_refused": is_refused})
        elif has_texts:
            self._compare_later(trial, exchange)
        else:
            failed = exchange.status == 500
            self._counts.add(trial.row, {"requests": 1, "errors": failed, "refused": is_refused})

    def work(self) -> None:
        """A request is counted with its comparison, so no step ends before its texts were seen."""
        groups = defaultdict(list)
        for trial, options, texts in self._backlog.take():
            groups[trial, options].append(texts)
        for (trial, options), requests in groups.items():
            counts = compare(trial.current, trial.candidate, requests, options)
            self._counts.add(trial.row, {"requests": len(requests), **counts})

    def sync(self) -> None:
        database = self._registry.database
        with self._counts.taken() as counts:
            if counts:
                with database.write() as connection:
                    rollouts.add_counts(connection, counts)
        running = rollouts.advance(database, time.time())
        trials = {
            name: self._trial_of(served, running) for name, served in self._catalog.models.items()
        }
        self._trials = {name: trial for name, trial in trials.items() if trial}
        # Last, so that the metrics show a rollout only once its candidate is loaded.
        self.rollouts = running

    def _compare_later(self, trial: _Trial, exchange: Exchange) -> None:
        options = Options(exchange.add_special_tokens, exchange.parse_special)
        if not self._backlog.offer((trial, options, exchange.texts), exchange.texts):
            self._counts.add(trial.row, {"requests": 1, "dropped": 1})

    def _trial_of(self, served: Served, running: list[Rollout]) -> _Trial | None:
        last = self._trials.get(served.name)
        followed = served.registered, served.alias, served.version
        for rollout in running:
            if (rollout.name, rollout.alias, rollout.current_version) == followed:
                is_loaded = last and last.candidate.version == rollout.candidate_version
                candidate = last.candidate if last and is_loaded else self._load(rollout, served)
                return _Trial(rollout, served, candidate) if candidate else None
        # Its callers would fall back to the old version until the catalog has loaded the new one.
        if last and served.version == last.current.version:
            aimed_at = self._registry.resolve(f"{served.registered}@{served.alias}").number
            if aimed_at == last.candidate.version:
                return last
        return None

    def _load(self, rollout: Rollout, served: Served) -> Served | None:
        try:
            return self._catalog.at_version(served, rollout.candidate_version)
        except DatabaseError:
            raise
        except TokenloomError as error:
            _log.error(
                "Rollout %d ends, since its candidate cannot be loaded. %s", rollout.id, error
            )
            rollouts.abandon(self._registry.database, rollout.id)
            return None
