"""Metrics and rollouts."""

from fastapi import APIRouter

from tokenloom.registry.database import Database
from tokenloom.service.catalog import Catalog
from tokenloom.service.exchange import Exchange
from tokenloom.service.served import Served
from tokenloom.service.settings import Settings


class Watcher:
    def __init__(self, settings: Settings, database: Database, catalog: Catalog) -> None:
        self.router = APIRouter()

    def choose(self, served: Served, sticky: str | None) -> Served:
        """On any thread."""
        return served

    def observe(self, exchange: Exchange) -> None:
        """For every request."""

    def sync(self) -> None:
        """Once before the first request, then on the background thread. It may raise."""
