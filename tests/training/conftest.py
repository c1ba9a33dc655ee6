import sysconfig
from pathlib import Path

import pytest
from training.helpers import SAMPLE


@pytest.fixture(scope="session")
def library():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-f]*.py"))
    return [file.read_text(encoding="utf-8") for file in files] + [SAMPLE] * 40
