"""The tokenizers that a worker serves, which follow the registry's aliases."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tokenloom.encoder.text_encoder import Encoder
from tokenloom.engine.settings import thread_count
from tokenloom.errors import InputError, TokenloomError
from tokenloom.registry.loading import load
from tokenloom.registry.locations import LATEST, is_registered, parse_reference
from tokenloom.registry.registry import Registry
from tokenloom.service.refusal import Refusal
from tokenloom.service.served import Served, prepare
from tokenloom.service.settings import Settings

_USUAL_ALIAS = "prod"
# Versions that no alias points at any more, kept so that a rollback has nothing to load.
_SPARE_VERSIONS = 2


class Catalog:
    """`models` and `unloadable` are replaced whole, in that order, so any thread may read them."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.registry = registry
        self.models: Mapping[str, Served] = {}
        # The names whose alias has pointed at no version that could be loaded since the start.
        self.unloadable: frozenset[str] = frozenset()
        self._serves_all = not (settings.models or settings.encoders)
        self._followed = {name: source for name, source in settings.models if _is_alias(source)}
        self._loaded: dict[tuple[str, int], Served] = {}
        for name, source in settings.models:
            if is_registered(source):
                number = registry.resolve(source).number
                try:
                    served = self._follow(name, source, number)
                except InputError:
                    # An alias can be moved to a sound version, and `sync` then takes it up.
                    if name in self._followed:
                        continue
                    raise
            else:
                served = prepare(name, load(source))
            self.models = {**self.models, name: served}
        for name, source in settings.encoders:
            self.models = {**self.models, name: _with_encoder(name, source, settings)}
        try:
            self.sync()
        except InputError:
            if not self.models:
                raise
        if not self.models:
            raise InputError(
                f"The registry {registry.database.place} has nothing to serve. Publish a "
                "tokenizer, or name one, as in gpt2=openai-community/gpt2."
            )

    def find(self, name: str | None) -> Served:
        if served := self.models.get(full_name := self.full_name(name)):
            return served
        message = f"This server cannot load the version of {full_name}. Its log says why."
        raise Refusal(503, "model_unavailable", message, headers={"Retry-After": "5"})

    def full_name(self, name: str | None) -> str:
        unloadable, models = self.unloadable, self.models
        if name is None and len(models) == 1 and not unloadable:
            return next(iter(models))
        for each in (name, f"{name}@{_USUAL_ALIAS}") if name else ():
            if each in models or each in unloadable:
                return each
        # The name is the caller's text, so it stays out of a message that may be logged.
        choice = f"Set model to one of: {', '.join(models):.500}."
        if name is None:
            raise Refusal(400, "model_required", f"Several models are served. {choice}")
        raise Refusal(404, "unknown_model", f"No model of that name is served. {choice}")

    def at_version(self, served: Served, number: int) -> Served:
        """Another version under the same name. It may load one, so no request may call it."""
        return self._follow(served.name, f"{served.registered}@{served.alias or number}", number)

    def sync(self) -> None:
        """A version that cannot be loaded leaves its name as it was, and holds up no other."""
        if not (self._serves_all or self._followed):
            return
        pointers = self.registry.aliases()
        wanted, failure = self._followed or _every_alias(pointers), None
        for name, reference in wanted.items():
            now, number = self.models.get(name), pointers.get(reference)
            if number is not None and (now is None or now.version != number):
                try:
                    self.models = {**self.models, name: self._follow(name, reference, number)}
                except TokenloomError as error:
                    failure = error
        self.unloadable = frozenset(wanted.keys() - self.models.keys())
        in_use = {(served.registered, served.version) for served in self.models.values()}
        for version in [each for each in self._loaded if each not in in_use][:-_SPARE_VERSIONS]:
            del self._loaded[version]
        if failure:
            raise failure

    def _follow(self, name: str, reference: str, number: int) -> Served:
        registered, pick = parse_reference(reference)
        served = self._loaded.pop((registered, number), None)
        if served is None:
            served = prepare(name, self.registry.load(f"{registered}@{number}"), number, registered)
        self._loaded[registered, number] = served
        return replace(served, name=name, alias=pick if isinstance(pick, str) else None)


def _is_alias(source: str) -> bool:
    return is_registered(source) and isinstance(parse_reference(source)[1], str)


def _with_encoder(name: str, source: str, settings: Settings) -> Served:
    encoder = Encoder(
        source,
        pooling=settings.encoder_pooling,
        max_tokens=settings.encoder_max_tokens,
        threads=max(1, thread_count(None) // settings.workers),
    )
    served = prepare(name, encoder.tokenizer)
    return replace(served, context_length=encoder.max_tokens, encoder=encoder)


def _every_alias(pointers: Mapping[str, int]) -> dict[str, str]:
    """The latest version counts only for a name that has no alias of its own."""
    parsed = {reference: parse_reference(reference) for reference in pointers}
    aliases = Counter(name for name, _ in parsed.values())
    return {r: r for r, (name, alias) in parsed.items() if alias != LATEST or aliases[name] == 1}
