import json
import random

import tokenizers

import tokenloom as tl

# Model-written.
SAMPLE = "Größe utf8 OAuth2 it's नमस्ते दुनिया 猫が好き 🦉\n\n    return x_y + 12345\r\n"
KINDS = {
    "bpe": {},
    "char-bpe": {"model": "char-bpe"},
    "end-of-word": {"model": "char-bpe", "end_of_word": "</w>"},
    "wordpiece": {"model": "wordpiece"},
    "unigram": {"model": "unigram"},
    "word": {"model": "word"},
}


def train(texts, **options):
    return tl.train(tl.Corpus.from_texts(texts), **options)


def tokens_of(tok, text):
    return tok.encode_with_offsets(text, add_special_tokens=False).tokens


def assert_as_in_tokenizers(tok, folder, texts):
    """And that it is lossless."""
    tok.save(folder)
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in texts:
        ours, theirs = tok.encode_with_offsets(text), reference.encode(text)
        assert tok.encode(text) == theirs.ids, text
        assert list(map(tuple, ours.offsets)) == theirs.offsets, text
        assert tok.decode(theirs.ids) == text


def invented_language(letters, seed):
    """A function from a number of words to a text. Word number n means the same in each."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(letters, k=rng.randint(3, 8))) for _ in range(1500)]

    def text(size, topic):
        weights = [1 / (rank + 1) for rank in range(len(words))]
        return " ".join(random.Random(topic).choices(words, weights, k=size))

    return text


def write_records(path, rows):
    lines = [json.dumps({"lang": lang, "text": text}) + "\n" for lang, text in rows]
    path.write_text("".join(lines))
    return path
