import pytest
from released import outputs, surface


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    declared = surface.declared()
    folder = tmp_path_factory.mktemp("outputs")
    return declared | outputs.printed(folder, surface.json_commands(declared))


def test_nothing_that_was_released_has_gone(present):
    assert sorted(surface.recorded() - present) == []


def test_all_that_is_public_is_recorded(present):
    assert sorted(present - surface.recorded()) == [], "Hide it, or run tests/released/surface.py."


def test_every_command_with_json_is_run(present):
    seen = {line.partition(" prints ")[0] for line in present if " prints " in line}
    assert seen == surface.json_commands(present)
