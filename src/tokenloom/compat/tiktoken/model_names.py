"""Which encoding each of OpenAI's models uses, as tiktoken 0.14 has it."""

from tokenloom.compat.tiktoken.errors import UnknownKeyError

_SIZES = ("ada", "babbage", "curie", "davinci")
_FIRST_GENERATION = ("{}", "text-{}-001", "text-similarity-{}-001", "text-search-{}-doc-001")
# A star stands for any ending. The first match counts.
_MODELS = {
    "o200k_harmony": "gpt-oss-*",
    "o200k_base": """
        o1 o1-* o3 o3-* o4-mini o4-mini-* gpt-5* gpt-4.5-* gpt-4.1 gpt-4.1-*
        gpt-4o gpt-4o-* chatgpt-4o-* ft:gpt-4o*
    """,
    "cl100k_base": """
        gpt-4 gpt-4-* gpt-3.5 gpt-3.5-turbo gpt-3.5-turbo-* gpt-35-turbo gpt-35-turbo-*
        davinci-002 babbage-002 ft:gpt-4* ft:gpt-3.5-turbo* ft:davinci-002* ft:babbage-002*
        text-embedding-ada-002 text-embedding-3-small text-embedding-3-large
    """,
    "p50k_base": """
        text-davinci-002 text-davinci-003 davinci-codex cushman-codex
        code-davinci-001 code-davinci-002 code-cushman-001 code-cushman-002
    """,
    "p50k_edit": "text-davinci-edit-001 code-davinci-edit-001",
    "r50k_base": "code-search-ada-code-001 code-search-babbage-code-001 "
    + " ".join(form.format(size) for form in _FIRST_GENERATION for size in _SIZES),
    "gpt2": "gpt2 gpt-2",
}


def encoding_name_for_model(model_name: str) -> str:
    for encoding, names in _MODELS.items():
        for name in names.split():
            if model_name.startswith(name[:-1]) if name.endswith("*") else model_name == name:
                return encoding
    raise UnknownKeyError(
        f"The encoding of the model {model_name!r:.80} is not known. Name it with get_encoding."
    )
