"""What `tokenloom serve` was told. Every worker has a copy."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    # Each is a name for requests, and its source. With none, all the registry's aliases are served.
    models: tuple[tuple[str, str], ...] = ()
    # Likewise, for ONNX encoders. The two options after it hold for all of them.
    encoders: tuple[tuple[str, str], ...] = ()
    encoder_pooling: str | None = None
    encoder_max_tokens: int | None = None
    # A path or a URL. A server that was given none makes a temporary one before its workers start.
    registry: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    tls_cert: str | None = None
    tls_key: str | None = None
    sync_seconds: float = 1.0
    cache_mb: int = 64

    allow_no_keys: bool = False
    allowed_hosts: Sequence[str] = ()
    sample_share: float = 0.0
    sample_key: str | None = None
    sample_hours: float = 72.0
    # Each is NAME=FILE: a served model, and a profile to measure its drift against.
    baseline: Sequence[str] = ()
    drift_seconds: int = 900

    max_body_bytes: int = 4 << 20
    max_batch: int = 1024
    max_queued_tokens: int = 300_000
    max_depth: int = 32
    max_connections: int = 1000
    max_pending_mb: int = 64
    read_seconds: float = 10.0
    notice_seconds: int = 0
    drain_seconds: int = 30
