"""tokenloom's side of filtering.py."""

import json
import sys

import tokenloom


def main(corpus: str, out: str) -> None:
    rules = ["gopher_repetition", "gopher_quality", "c4"]
    lines = [json.dumps({"text": text}) for text in tokenloom.Corpus(corpus, quality_rules=rules)]
    with open(out, "w") as file:
        print(*lines, sep="\n", file=file)
    print(len(lines))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
