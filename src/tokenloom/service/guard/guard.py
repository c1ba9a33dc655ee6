"""One worker's guard. Requests use only its memory; `sync` alone uses the database."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tokenloom.registry import api_keys, audit_log, samples
from tokenloom.registry.api_keys import Key
from tokenloom.registry.database import Database
from tokenloom.service.errors import HttpError
from tokenloom.service.guard.exposure import OriginCheck, is_loopback
from tokenloom.service.guard.rate_limits import RateLimiter
from tokenloom.service.guard.recorders import ErrorKind, ErrorLog, Sampler, UsageMeter
from tokenloom.service.request_record import STREAM_PATH, RequestRecord
from tokenloom.service.settings import Settings

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class _KeyHttpError(HttpError):
    """An error for a known key, which the audit log can then name."""

    def __init__(
        self, key: Key, status: int, code: str, message: str, headers: Mapping[str, str]
    ) -> None:
        super().__init__(status, code, message, headers=headers)
        self.key = key


def _check_wait(key: Key, seconds: float) -> None:
    if wait := math.ceil(seconds):
        message = f"This key is over its rate limit. Try again in {wait} s."
        raise _KeyHttpError(key, 429, "rate_limited", message, {"Retry-After": str(wait)})


class Guard:
    def __init__(self, settings: Settings, database: Database) -> None:
        # Once true it stays true, whatever becomes of the keys or the database.
        self.needs_key = not (is_loopback(settings.host) or settings.allow_no_keys)
        self.sample_key = samples.read_key(settings.sample_key) if settings.sample_key else None
        self._database = database
        self._keys: dict[str, Key] = {}
        self._origin_check = OriginCheck(settings)
        self._rate_limiter = RateLimiter(settings.sync_seconds)
        self._meter = UsageMeter()
        self._errors = ErrorLog()
        self._sampler = None
        if self.sample_key and settings.sample_share:
            self._sampler = Sampler(self.sample_key, settings.sample_share, settings.sample_hours)
        self._closing = False

    def authorize(self, headers: Mapping[str, str], scope: str) -> Key | None:
        """The caller's key, or None on a server that has none. Header names are in lower case."""
        if not self.needs_key:
            self._origin_check.check(headers)
            if scope == "read":
                return None
        key = self._identify(headers.get("authorization", ""))
        if scope != "read" and key.scope != "admin":
            message = "This needs a key with the admin scope."
            raise _KeyHttpError(key, 403, "wrong_scope", message, {})
        _check_wait(key, self._rate_limiter.admit(key))
        return key

    def reauthorize(self, headers: Mapping[str, str]) -> Key | None:
        """For each message of a stream, which may outlast its key and its allowance of tokens."""
        if not self.needs_key:
            return None
        key = self._identify(headers.get("authorization", ""))
        _check_wait(key, self._rate_limiter.wait_for_tokens(key))
        return key

    def bill(self, key: Key | None, model: str, *, requests: int, tokens: int) -> None:
        if key is not None:
            self._meter.add(key.id, model, tokens, requests)
            self._rate_limiter.charge(key, tokens)

    def observe(self, record: RequestRecord) -> None:
        model = record.model
        # A stream was billed as it went.
        if model is None or record.status >= 400 or record.route == STREAM_PATH:
            return
        self.bill(record.key, model.name, requests=1, tokens=record.tokens)
        if self._sampler and record.texts:
            self._sampler.offer(model.registered or model.name, record.texts)

    def record_error(self, record: RequestRecord, error: HttpError) -> None:
        """The audit log gets no message, since that may quote the caller."""
        record.status, record.error = error.status, error.code
        key = error.key if isinstance(error, _KeyHttpError) else record.key
        actor = key.actor if key else "no key"
        self._errors.add(ErrorKind(actor, record.route, error.status, error.code, record.client))

    def sync(self) -> None:
        database = self._database
        try:
            # First, so that a database that can be read but not written still revokes keys.
            with database.read() as connection:
                keys = api_keys.by_digest(connection)
            self._rate_limiter.follow(keys.values())
            self._keys = keys
            self.needs_key |= bool(keys)
            self._meter.flush(database)
            self._rate_limiter.share(database)
            self._errors.flush(database, everything=self._closing)
        finally:
            # Even after a failure, since text must not wait in memory for the database.
            if self._sampler:
                self._sampler.flush(database)
        samples.delete_expired(database)
        audit_log.delete_expired(database)

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Around the last `sync`. Usage that it could not save goes to the log, to be billed."""
        self._closing = True
        yield
        for row in self._meter.unsaved():
            logging.getLogger("tokenloom").error("Usage not saved: %s", json.dumps(row))

    def _identify(self, authorization: str) -> Key:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            message = (
                "Send a key, as in 'Authorization: Bearer KEY'. "
                "`tokenloom registry keys create` makes one."
            )
            raise HttpError(401, "missing_key", message, headers=_CHALLENGE)
        # Only digests are compared, so the time taken says nothing about a secret.
        key = self._keys.get(api_keys.digest_of(secret.strip()))
        if key is None:
            message = "This server does not know the key. A new one takes a moment to arrive."
            raise HttpError(401, "unknown_key", message, headers=_CHALLENGE)
        if key.revoked is not None:
            message = "The key was revoked. Ask for a new one."
            raise _KeyHttpError(key, 401, "revoked_key", message, _CHALLENGE)
        return key
