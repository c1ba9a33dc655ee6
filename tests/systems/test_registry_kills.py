"""A writer is killed before and after each statement and each commit."""

# The fixtures are imported, so each use looks like a redefinition.
# ruff: noqa: F811

import json
import subprocess
import sys

import pytest
from registry.conftest import family, location, postgres, registry, stocked  # noqa: F401
from sqlalchemy import func, inspect, select

import tokenloom as tl
from tokenloom.registry import schema

# For each line that it reads, it forks a writer that dies at that step, and says whether it died.
KILLER = """
import itertools, os, signal, sys
from sqlalchemy import Engine, Pool, event
import tokenloom as tl

location, source, deed = sys.argv[1:]
tok = tl.load(source)
# So that each fork starts warm.
tl.diff(tl.Tokenizer(tok.spec), tok), tl.Registry(location)
for line in sys.stdin:
    if not os.fork():
        steps = itertools.count()
        def step(*_):
            if next(steps) == int(line):
                os.kill(os.getpid(), signal.SIGKILL)
        for name in ("after_cursor_execute", "commit"):
            event.listen(Engine, name, step)
        event.listen(Pool, "checkin", step)
        eval(deed, {"registry": tl.Registry(location), "tok": tok})
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def row_counts(registry):
    try:
        with registry.database.read() as connection:
            assert set(inspect(connection).get_table_names()) == set(schema.metadata.tables)
            return [
                connection.scalar(select(func.count()).select_from(table))
                for table in schema.metadata.sorted_tables
            ]
    except tl.TokenloomError as error:
        assert "There is no registry" in str(error)
        return None


def states_after_kills(registry, location, source, deed, stride=1):
    """The first is from before any try, and the last from after one that was left to finish."""
    command, states = [sys.executable, "-c", KILLER, location, source, deed], [row_counts(registry)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as killer:
        for step in range(0, 1000, stride):
            print(step, file=killer.stdin, flush=True)
            code = json.loads(killer.stdout.readline())
            assert code in (0, -9)
            states.append(row_counts(registry))
            if code == 0:
                return states
    pytest.fail("the writer never finished")


def assert_all_or_nothing(states):
    assert len(states) > 10 and states[0] != states[-1]
    assert all(state in (states[0], states[-1]) for state in states)


def test_a_killed_first_publish_leaves_no_half_schema(registry, location, family, tmp_path):
    family[1].save(saved := tmp_path / "saved")
    deed = "registry.publish('chat', tok)"
    assert_all_or_nothing(states_after_kills(registry, location, saved, deed, stride=3))
    assert registry.load("chat@1").spec == family[1].spec


@pytest.mark.parametrize("deed", ["publish('chat', tok)", "promote('chat@2', 'prod')"])
def test_a_killed_deed_happens_whole_or_not_at_all(stocked, location, family, tmp_path, deed):
    new = tl.extend(family[0], terms=["bobbin"])
    new.save(saved := tmp_path / "saved")
    assert_all_or_nothing(states_after_kills(stocked, location, saved, f"registry.{deed}"))
    stored = [stocked.load(version.reference).spec for version in stocked.versions()]
    expected = [*family, new] if deed.startswith("publish") else family
    assert stored == [tok.spec for tok in expected]
