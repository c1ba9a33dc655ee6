import published
import pytest

import tokenloom as tl


@pytest.fixture(scope="session")
def gpt2():
    return tl.load(published.path("gpt2"))
