"""Who may ask what."""

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import APIRouter

from tokenloom.errors import InputError
from tokenloom.registry.database import Database
from tokenloom.service.exchange import Exchange
from tokenloom.service.refusal import Refusal
from tokenloom.service.settings import Settings


@dataclass(frozen=True)
class Key:
    id: str


class Guard:
    def __init__(self, settings: Settings, database: Database) -> None:
        if settings.host != "127.0.0.1":
            raise InputError("Without keys, the server listens only on 127.0.0.1.")
        self.router = APIRouter()

    def admit(self, headers: Mapping[str, str], scope: str) -> Key | None:
        """Header names are in lower case. `scope` is "read" or "admin"."""
        return None

    def refused(self, exchange: Exchange, refusal: Refusal) -> None:
        """For every refusal, before `observe`. Its message may quote the caller's text."""

    def observe(self, exchange: Exchange) -> None:
        """For every request."""

    def sync(self) -> None:
        """Once before the first request, then on the background thread. It may raise."""
