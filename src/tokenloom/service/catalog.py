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
    """`models` is replaced whole and never changed, so any thread may read it."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.registry = registry
        self.models: Mapping[str, Served] = {}
        self._sources = dict(settings.models + settings.encoders)
        self._loaded: dict[tuple[str, int], Served] = {}
        for name, source in settings.models:
            if is_registered(source):
                served = self._follow(name, source, registry.resolve(source).number)
            else:
                served = prepare(name, load(source))
            self.models = {**self.models, name: served}
        for name, source in settings.encoders:
            self.models = {**self.models, name: _with_encoder(name, source, settings)}
        self._followed = {n: s for n, s in settings.models if self.models[n].alias}
        self.sync()
        if not self.models:
            raise InputError(
                f"The registry {registry.database.place} has nothing to serve. Publish a "
                "tokenizer, or name one, as in gpt2=openai-community/gpt2."
            )

    def find(self, name: str | None) -> Served:
        models = self.models
        if name is None and len(models) == 1:
            return next(iter(models.values()))
        if name and (served := models.get(name) or models.get(f"{name}@{_USUAL_ALIAS}")):
            return served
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
        if self._sources and not self._followed:
            return
        pointers = self.registry.aliases()
        failure = None
        for name, reference in (self._followed or _every_alias(pointers)).items():
            now, number = self.models.get(name), pointers.get(reference)
            if number is not None and (now is None or now.version != number):
                try:
                    self.models = {**self.models, name: self._follow(name, reference, number)}
                except TokenloomError as error:
                    failure = error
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
