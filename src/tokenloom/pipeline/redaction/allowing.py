"""The values that redaction is to leave as they are."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network

from tokenloom.pipeline.redaction.plain import plain
from tokenloom.pipeline.redaction.scanning import Finding

_NUMBERS = ("card", "iban", "national_id", "phone")
_GROUPING = re.compile(r"[\s()+./-]")


class AllowList:
    def __init__(self, values: Iterable[str]) -> None:
        self._exact = set(values)
        folded = {plain(value).casefold() for value in self._exact}
        self._mail = {re.sub(r"^\*?[@.]", "", value) for value in folded}
        self._numbers = {_GROUPING.sub("", value) for value in folded}
        # Each network's first address, by its version and how many last bits are free.
        self._networks: dict[tuple[int, int], set[int]] = {}
        for value in folded:
            with suppress(ValueError):
                network = ip_network(value, strict=False)
                size = network.version, network.max_prefixlen - network.prefixlen
                self._networks.setdefault(size, set()).add(int(network.network_address))

    def others(self, text: str, findings: list[Finding], start: int = 0) -> list[Finding]:
        """The findings that are not allowed, in a `text` that begins at `start`.

        They are not merged yet. An allowed value shields only its own kind within it, such as the
        national part of a telephone number.
        """
        if not self._exact:
            return findings
        others, allowed_until = [], dict[str, int]()
        for first, end, kind in sorted(findings, key=lambda each: (each[0], -each[1])):
            if end <= allowed_until.get(kind, -1):
                continue
            if self._holds(text[first - start : end - start], kind):
                allowed_until[kind] = end
            else:
                others.append((first, end, kind))
        return others

    def _holds(self, value: str, kind: str) -> bool:
        if value in self._exact:
            return True
        value = plain(value).casefold()
        if kind == "email":
            labels = value.rpartition("@")[2].split(".")
            domains = (".".join(labels[first:]) for first in range(len(labels)))
            return value in self._mail or not self._mail.isdisjoint(domains)
        if kind == "ip":
            with suppress(ValueError):
                address = ip_address(value)
                return any(
                    version == address.version and int(address) >> free << free in firsts
                    for (version, free), firsts in self._networks.items()
                )
        return kind in _NUMBERS and _GROUPING.sub("", value) in self._numbers
