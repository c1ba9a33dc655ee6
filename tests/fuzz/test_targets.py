from functools import partial
from random import Random

import pytest
from fuzz import mutations, trials

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", trials.NAMES)
def test_a_target_holds_on_its_seeds_and_on_changes_of_them(name):
    target, random = trials.target_named(name), Random(name)
    seeds = target.seeds()
    for files in seeds:
        trials.try_input(target, files)
    for _ in range(60):
        seed = random.choice(seeds)
        changed = mutations.mutated(
            seed, target, random, partial(mutations.scrambled, random=random)
        )
        trials.try_input(target, changed)
