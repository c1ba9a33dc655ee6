"""From datasets, or straight from a corpus, to the batches of a training loop."""
