import pytest


@pytest.fixture(autouse=True, scope="session")
def tables_apart_from_the_users_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKENLOOM_TABLES_DIR", str(tmp_path_factory.mktemp("tables")))
        yield
