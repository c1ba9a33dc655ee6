"""Resolves any source to a tokenizer."""
