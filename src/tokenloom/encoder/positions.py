"""How architectures number the positions of their tokens."""

# These count from just after the padding id, which so takes part of their table of positions.
POSITIONS_START_AT_PAD = ("camembert", "longformer", "mpnet", "roberta", "xlm-roberta", "xmod")
