"""What a tokenizer does to data: the report, diffs and drift."""
