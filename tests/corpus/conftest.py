import pytest

import tokenloom as tl


@pytest.fixture
def corpus(tmp_path):
    def saved(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tl.Corpus(tmp_path / name, **options)

    return saved
