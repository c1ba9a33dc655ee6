import re

import commands
import pytest

GROUPS = ["", "media", "registry", "registry keys", "registry samples", "registry rollout"]


def sections(*words):
    """The rows of --help by heading, each as its name and what follows it."""
    found = {}
    for heading, body in re.findall(
        r"^(\S.*):\n((?:  .*\n)+)", commands.run(*words, "--help").stdout, re.M
    ):
        found[heading] = [row.split(None, 1) for row in re.split(r"\n(?=  \S)", body)]
    return found


def test_commands_are_grouped_by_task():
    named = {heading: [name for name, _ in rows] for heading, rows in sections().items()}
    assert "Commands" not in named
    assert named["The main job"] == ["run"]
    assert {"clean", "build"} < set(named["Prepare training data"])


@pytest.mark.parametrize("group", GROUPS)
def test_no_summary_is_cut_short(group):
    summaries = [text.strip() for rows in sections(*group.split()).values() for _, text in rows]
    assert len(summaries) > 3
    assert [text for text in summaries if not re.search(r"[^.]\.$", text)] == []


def test_a_commands_own_options_come_before_the_shared_ones():
    found = sections("run")
    assert list(found)[:3] == ["Arguments", "Options", "Training the tokenizer"]
    assert "--dedup" in dict(found["Cleaning the corpus"])
