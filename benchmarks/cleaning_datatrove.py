"""datatrove's side of cleaning.py, which runs this in datatrove's own environment.

The local executor starts no Ray, and the English word splitter is spaCy's blank one, which has no
model to download.
"""

import json
import sys
from pathlib import Path

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.pipeline.dedup import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupFilter,
    MinhashDedupSignature,
)
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer


def main(corpus: str, tokenizer: str, separator: str, out: str, workers: int) -> None:
    files = len(list(Path(corpus).iterdir()))
    encoder = DocumentTokenizer(
        f"{out}/tokens", tokenizer, eos_token=separator, shuffle_documents=False
    )
    stages = [
        (files, [JsonlReader(corpus), MinhashDedupSignature(f"{out}/signatures")]),
        (MinhashConfig().num_buckets, [MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs")]),
        (1, [MinhashDedupCluster(f"{out}/pairs", f"{out}/remove")]),
        (
            files,
            [JsonlReader(corpus), MinhashDedupFilter(f"{out}/remove"), PIIFormatter(), encoder],
        ),
    ]
    for number, (tasks, steps) in enumerate(stages):
        # Forked workers import nothing again, which is quicker than its default.
        LocalPipelineExecutor(
            steps, tasks, min(tasks, workers), f"{out}/logs/{number}", start_method="fork"
        ).run()
    # An index holds the end of each document, in 8 bytes.
    documents = sum(file.stat().st_size // 8 for file in Path(out, "tokens").glob("*.index"))
    print(json.dumps({"documents": documents}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
