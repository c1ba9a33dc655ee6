"""A build is killed at every change that it makes to a file's name."""

from itertools import count

import pytest
from building.conftest import corpus, small_tasks, tokenizer  # noqa: F401
from building.ordeals import EVERYTHING, kill_while_building, kill_while_replacing


@pytest.mark.parametrize(
    "options",
    [{}, EVERYTHING, {"layout": "parquet", "pack": 20_000}, {"layout": "flat"}],
    ids=["plain", "all", "packed", "flat"],
)
def test_it_resumes_to_the_same_bytes(corpus, tokenizer, tmp_path, options):  # noqa: F811
    kill_while_building(corpus, tokenizer, tmp_path, options, count())


@pytest.mark.parametrize("own_files", [{}, {"notes": b"mine"}], ids=["alone", "among others"])
def test_two_datasets_are_never_mixed(tokenizer, tmp_path, own_files):  # noqa: F811
    kill_while_replacing(tokenizer, tmp_path, own_files, count())
