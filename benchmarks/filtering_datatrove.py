"""datatrove's side of filtering.py, which runs this in datatrove's own environment.

With `out` it cleans the corpus. Without, it prints each filter's reason for each document.
"""

import json
import sys
from copy import copy
from pathlib import Path

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.pipeline.filters import C4QualityFilter, GopherQualityFilter, GopherRepetitionFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(corpus: str, out: str | None = None) -> None:
    filters = {
        "gopher_repetition": GopherRepetitionFilter(),
        "gopher_quality": GopherQualityFilter(),
        "c4": C4QualityFilter(),
    }
    if out:
        steps = [JsonlReader(corpus), *filters.values(), JsonlWriter(out, compression=None)]
        LocalPipelineExecutor(steps, logging_dir=f"{out}/logs").run()
        print(sum(file.read_bytes().count(b"\n") for file in Path(out).glob("*.jsonl")))
        return
    reasons: dict[str, list[str | None]] = {name: [] for name in filters}
    for document in JsonlReader(corpus).run():
        for name, judge in filters.items():
            result = judge.filter(copy(document))
            reasons[name].append(None if result is True else result[1])
    print(json.dumps(reasons))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
