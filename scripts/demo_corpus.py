"""Write the source and the help topics of Python's own standard library as JSON Lines."""

import json
import os
import sys
import sysconfig
import tokenize
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

# Not every Python ships its tests, and some of those hold broken text on purpose.
LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idle_test", "pydoc_data"}


def documents() -> Iterator[str]:
    yield from topics.values()
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = sorted(set(subfolders) - LEFT_OUT)
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix == ".py" and path.is_file():
                with tokenize.open(path) as source:
                    yield source.read()


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in documents())
