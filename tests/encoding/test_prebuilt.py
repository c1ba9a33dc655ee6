"""The tables that ship ready-made are those that the compiler makes."""

import inspect
import runpy
from pathlib import Path

from tokenloom.tokenizer.engine.compiling import stored
from tokenloom.tokenizer.engine.compiling.packing import flatten

SCRIPT = Path(__file__).parents[2] / "scripts/generate_prebuilt_tables.py"


def test_the_prebuilt_tables_are_current():
    calls = {
        stored.call_name(function, tuple(arguments)): (function, arguments)
        for function, *arguments in runpy.run_path(SCRIPT)["CALLS"]
    }
    assert calls.keys() == stored._archive().calls.keys(), f"run {SCRIPT.name}"
    for name, (function, arguments) in calls.items():
        is_current = function(*arguments) == flatten(inspect.unwrap(function)(*arguments))
        assert is_current, f"{name} has changed: run {SCRIPT.name}"
