"""The step that calls users' own functions."""

import functools
import hashlib
import inspect
import io
import os
import pickle
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Batch, Document
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.step import Step, option

Function = Callable[[Document], str | None]


@dataclass(frozen=True)
class CustomSteps(Step):
    order = 10
    needs_fields = True

    steps: Sequence[Function | str] = option(
        (),
        "MODULE:FUNCTION",
        "Your own function of a document, which returns the text to keep, or None. "
        "Repeat for more.",
        flag="--step",
    )

    def __post_init__(self) -> None:
        given: Any = self.steps or ()
        many = isinstance(given, Iterable) and not isinstance(given, str)
        self.set_options(steps=tuple(map(_function, given if many else [given])))

    def recorded(self) -> dict[str, Any]:
        """Without their modules, which differ between a script and its import."""
        return {"steps": list(map(_name, self.steps))} if self.steps else {}

    def apply(self, batch: Batch, log: Log) -> Batch:
        texts, reasons = [], {}
        for row, document in enumerate(batch.documents()):
            for step in self.steps:
                if (text := _result(step, document)) is None:
                    reasons[row] = _name(step)
                    break
                if text != document.text:
                    if batch.chats or batch.mixed:
                        problem = "changed the text of a chat or a mixed record, which has parts"
                        raise _error(step, document, problem, "Return document.text, or None")
                    document = replace(document, text=without_surrogates(text))
            texts.append(document.text)
        return log.drop(replace(batch, texts=texts), reasons)

    def references(self, folder: str | None = None) -> list[str]:
        """As `--step` takes them, here or in `folder`. MODULE stands in where that is unknown."""
        return [_reference(step, folder) for step in self.steps]

    def fingerprint(self) -> str | None:
        """Changes with the functions' code and the values that they use. None if it cannot.

        That includes what they use of the user's other modules.
        """
        modules = [
            each for name, each in [*sys.modules.items()] if name.split(".")[0] != "tokenloom"
        ]
        packed = _by_value(self.steps, modules, _stable_dumps)
        return None if packed is None else hashlib.sha256(packed).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        """With the code of their own modules, which workers would not have."""
        import cloudpickle

        modules = [inspect.getmodule(_innermost(step)) for step in self.steps]
        packed = _by_value(self.steps, modules, cloudpickle.dumps)
        return (CustomSteps, (self.steps,)) if packed is None else (_unpacked, (packed,))


def _by_value(value: object, modules: Iterable[Any], dumps: Callable[[Any], bytes]) -> bytes | None:
    """A pickle that holds the code it needs from those of `modules` that are not installed."""
    import cloudpickle

    own = {each for each in modules if inspect.ismodule(each) and not _is_installed(each)}
    with ExitStack() as stack:
        for module in own:
            if module.__name__ in sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return dumps(value)
        # Each type that cannot be pickled says so in its own way.
        except Exception:
            return None


def _stable_dumps(value: object) -> bytes:
    """A pickle that is the same in every process, and only good for hashing."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, each: Any) -> Any:
            # A set's order changes with the process's hash seed.
            return sorted(each, key=repr) if type(each) in (set, frozenset) else None

        def reducer_override(self, each: Any) -> Any:
            reduced = super().reducer_override(each)
            if isinstance(each, type) and reduced is not NotImplemented and len(reduced) > 2:
                # The last arguments of a class hold a random id.
                return reduced[0], reduced[1][:-2], *reduced[2:]
            return reduced

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _unpacked(packed: bytes) -> CustomSteps:
    return CustomSteps(pickle.loads(packed))


def _function(step: object) -> Function:
    if isinstance(step, str):
        # As with `python -m`, a module in the current folder is found. A path may lead elsewhere.
        is_elsewhere = step.startswith("..") or os.path.isabs(step)
        folder, name = os.path.split(step) if is_elsewhere else ("", step)
        sys.path.insert(0, here := os.path.abspath(folder))
        try:
            step = pkgutil.resolve_name(
                name.replace(".py:", ":").removeprefix("./").replace("/", ".")
            )
        except Exception as error:
            raise InputError(
                f"Cannot load the step {step!r:.80}: {type(error).__name__}: {error}. Write it as "
                "MODULE:FUNCTION, such as filters:keep for a function in filters.py in this folder."
            ) from error
        finally:
            sys.path.remove(here)
    if not callable(step):
        raise InputError(
            f"steps (--step) holds {step!r:.80}. Give a function of a document, "
            "or its name as MODULE:FUNCTION."
        )
    return step


def _result(step: Any, document: Document) -> str | None:
    try:
        text = step(document)
    except Exception as error:
        from tokenloom.pipeline.redaction.quoting import quoted

        # It may quote the document, which is not redacted yet.
        problem = f"raised {quoted(repr(error)):.200}"
        raise _error(step, document, problem, "Mend the step") from error
    if not isinstance(text, str | None):
        remedy = "Return the text to keep, such as document.text, or None to drop the document"
        raise _error(step, document, f"returned a {type(text).__name__}", remedy)
    return text


def _error(step: object, document: Document, problem: str, remedy: str) -> InputError:
    line = f", line {document.line}" * (document.line is not None)
    return InputError(f"{document.file}{line}: the step {_name(step)} {problem}. {remedy}.")


def _innermost(step: object) -> object:
    return _innermost(step.func) if isinstance(step, functools.partial) else step


def _name(step: object) -> str:
    inner = _innermost(step)
    return str(getattr(inner, "__name__", type(inner).__name__))


def _reference(step: object, folder: str | None) -> str:
    module = inspect.getmodule(step)
    if not module or module.__name__ == "__main__" or vars(module).get(_name(step)) is not step:
        return f"MODULE:{_name(step)}"
    name = f"{module.__name__}:{_name(step)}"
    if folder is None or _is_installed(module):
        return name
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    root = Path(inspect.getfile(module)).absolute().parents[depth]
    way = os.path.relpath(root, folder)
    return os.path.join(way if way.startswith("..") else root, name)


def _is_installed(module: object) -> bool:
    folders = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    file = vars(module).get("__file__")
    return file is None or bool(file.startswith(folders))
