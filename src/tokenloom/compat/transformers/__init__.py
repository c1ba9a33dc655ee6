"""The stand-in for transformers' tokenizers. It never imports that library."""
