"""convert."""

import json

import tokenloom as tl


def test_convert_says_what_a_rank_file_must_be_loaded_with(tokenloom, gpt2, tmp_path):
    out = tmp_path / "gpt2.tiktoken"
    flags = ("-t", gpt2, "-o", out, "--samples", __file__)
    told = json.loads(tokenloom("convert", *flags, "--json"))
    tok = tl.load(out, pattern=told["pattern"], special_tokens=told["special_tokens"])
    assert tok.encode("The<|endoftext|>", parse_special=True) == [464, 50256]
    assert "--overwrite" in tokenloom("convert", *flags, exits=2)
    assert "<|endoftext|>=50256" in tokenloom("convert", *flags, "--overwrite")


def test_convert_names_the_formats_that_it_writes(tokenloom, gpt2, tmp_path):
    told = tokenloom("convert", "-t", gpt2, "-o", tmp_path / "out", "--to", "onnx", exits=2)
    assert "tokenizer.json or tiktoken or sentencepiece or gguf" in told
    assert not list(tmp_path.iterdir())
