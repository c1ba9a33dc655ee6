"""tokenloom's side of filtering.py."""

import json
import sys

import tokenloom


def main(corpus: str, out: str) -> None:
    rules = ["gopher_repetition", "gopher_quality", "c4"]
    print(tokenloom.clean(tokenloom.Corpus(corpus, quality_rules=rules), out).documents)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
