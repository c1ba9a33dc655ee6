"""GGUF, llama.cpp's model file, whose metadata holds the vocabulary."""
