from functools import partial
from random import Random

import pytest
from encoding import texts
from fuzz import mutations, trials

pytestmark = pytest.mark.filterwarnings("ignore")


def changed(target, seeds, number):
    random = Random(number)
    change_bytes = partial(mutations.scrambled, random=random)
    return mutations.mutated(random.choice(seeds), target, random, change_bytes)


@pytest.mark.parametrize("name", [*trials.names_in("targets"), *trials.names_in("slow")])
def test_a_target_holds_on_its_seeds_and_on_changes_of_them(name):
    seeds = (target := trials.target_named(name)).seeds()
    changes = [changed(target, seeds, number) for number in texts.seeds(60)]
    if hasattr(target, "check"):
        with trials.lowered(target):
            # A target that refused nearly everything would search nothing.
            assert sum(map(bool, map(target.check, seeds))) > 0.6 * len(seeds)
            assert sum(map(bool, map(target.check, changes))) > 0.2 * len(changes)
    for parts in [*seeds, *changes] if hasattr(target, "check_files") else ():
        with trials.written(parts) as folder:
            target.check_files(parts, folder)
