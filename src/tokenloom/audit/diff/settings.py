"""Changes in all that surrounds the model: the pipeline, roles and template."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from tokenloom.audit.diff.describing import described, lines_between
from tokenloom.audit.diff.results import Change
from tokenloom.spec import Framing, Slot, Spec
from tokenloom.spec.vocabulary import control_ids, tokens_by_id


def setting_changes(old: Spec, new: Spec) -> Iterator[Change]:
    for part, before, after, effect in (
        ("normalizers", old.normalizers, new.normalizers, "Text is normalized by other steps."),
        ("splitters", old.splitters, new.splitters, "Text is split by other steps."),
        ("decoders", old.decoders, new.decoders, "Ids are decoded by other steps."),
    ):
        if before != after:
            yield Change(part, True, effect, lines_between(_steps(before), _steps(after)))
    if detail := lines_between(_frames(old.framing), _frames(new.framing)):
        yield Change("framing", True, "Texts are framed, or offsets trimmed, differently.", detail)
    yield from _roles(old, new)
    if (was := old.context_length) != (now := new.context_length):
        grew = was is not None and now is not None and now > was
        summary = f"The context length was {described(was)}, and is {described(now)}."
        yield Change("context_length", not grew, summary)
    if old.chat_template != new.chat_template:
        yield _template(old.chat_template, new.chat_template)


def _steps(steps: Sequence[object] | None) -> list[str]:
    return ["none: tokens are joined by spaces"] if steps is None else list(map(described, steps))


def _frames(framing: Framing) -> list[str]:
    trims = map(described, framing.trims)
    return [f"single: {_frame(framing.single)}", f"pair: {_frame(framing.pair)}", *trims]


def _frame(slots: Sequence[Slot]) -> str:
    """The ids in order, however they are grouped, each with its type id unless that is 0."""
    return " ".join(
        f"{item}:{slot.type_id}" if slot.type_id else str(item)
        for slot in slots
        for item in (slot.ids if slot.text is None else ["$" + "AB"[slot.text]])
    )


def _roles(old: Spec, new: Spec) -> Iterator[Change]:
    for role, was in structs.asdict(old.roles).items():
        if was != (now := getattr(new.roles, role)):
            relied_on = was is not None or f"{role}_token" in (old.chat_template or "")
            relied_on |= role == "eos" and _implied_eos(old) not in (None, now)
            summary = f"The {role} token was {described(was):.80}, and is {described(now):.80}."
            yield Change("roles", relied_on, summary)


def _implied_eos(spec: Spec) -> str | None:
    """`build` ends documents with a lone control token."""
    controls = control_ids(spec)
    return tokens_by_id(spec)[controls[0]] if len(controls) == 1 else None


def _template(old: str | None, new: str | None) -> Change:
    if old is None:
        return Change("chat_template", False, "There is a chat template, where there was none.")
    if new is None:
        return Change("chat_template", True, "The chat template is gone.")
    detail = lines_between(old.split("\n"), new.split("\n"))
    return Change("chat_template", True, "The chat template changed.", detail)
