"""A new tokenizer before training: its pipeline, special tokens and chat template."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tokenloom.errors import InputError
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import (
    AddedToken,
    PostProcessor,
    Roles,
    Slot,
    Spec,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.byte_level import ALPHABET
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.training.digits import with_digits
from tokenloom.training.options import TrainingOptions, checked_texts

CONTINUING = "##"
PATTERNS = published.NAMED | {"code": published.CODE, "sentencepiece": published.SENTENCEPIECE}
NORMALIZATIONS: dict[str, tuple[normalizers.Normalizer, ...]] = {
    "nfc": (normalizers.UnicodeForm("NFC"),),
    "nfd": (normalizers.UnicodeForm("NFD"),),
    "nfkc": (normalizers.UnicodeForm("NFKC"),),
    "nfkd": (normalizers.UnicodeForm("NFKD"),),
    "lowercase": (normalizers.Lowercase(),),
    "strip-accents": (normalizers.Bert(False, False, strip_accents=True, lowercase=False),),
    "bert-cased": (normalizers.Bert(True, True, strip_accents=False, lowercase=False),),
    "bert-uncased": (normalizers.Bert(True, True, strip_accents=True, lowercase=True),),
}
_BERT_ROLES = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}

_CHATML_TOKENS = ("<|im_start|>", "<|im_end|>")

_BOS_LINE = "{{- bos_token or '' }}\n"
_CHATML_TEMPLATE = r"""{%- macro text_of(content) %}
    {%- if content is string %}
        {{- content }}
    {%- else %}
        {%- for part in content or [] %}
            {%- if part.text is not string %}
                {{- raise_exception('This template takes only text in a message.') }}
            {%- endif %}
            {{- part.text }}
        {%- endfor %}
    {%- endif %}
{%- endmacro %}
{{- bos_token or '' }}
{%- if tools %}
    {{- '<|im_start|>tools\n' }}
    {%- for tool in tools %}
        {{- '\n' if not loop.first }}{{ tool | tojson }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.role == 'assistant' %}
        {%- generation %}
            {{- text_of(message.content) }}
            {%- for call in message.tool_calls or [] %}
                {{- '\n' if message.content or not loop.first }}
                {{- '<tool_call>' + (call.function or call) | tojson + '</tool_call>' }}
            {%- endfor %}
            {{- '<|im_end|>' }}
        {%- endgeneration %}
    {%- else %}
        {{- text_of(message.content) + '<|im_end|>' }}
    {%- endif %}
    {{- '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
{%- endif %}
"""


def untrained_spec(options: TrainingOptions) -> Spec:
    """Its model holds the special tokens and, if it is byte-level, the bytes."""
    specials, roles = _special_tokens(options)
    bytes_ = sorted(ALPHABET) if is_byte_level(options) else []
    unk_id = specials.index(roles["unk"]) if needs_unknown(options) else None
    return Spec(
        # As in tokenizers, bytes are numbered in the order of the byte-level alphabet.
        models.BPE((*specials, *bytes_), merges=(), unk_id=unk_id),
        normalizers=_normalizers(options.normalization),
        splitters=with_digits(_pre_tokenizers(options), options.digits),
        added_tokens=tuple(AddedToken(i, text, special=True) for i, text in enumerate(specials)),
        framing=_post_processor({role: specials.index(token) for role, token in roles.items()}),
        decoders=_decoders(options),
        roles=Roles(**roles),
        chat_template=_chat_template(options.chat_template, has_bos="bos" in roles),
    )


def _chat_template(given: str | None, *, has_bos: bool) -> str | None:
    if given != "chatml":
        return given
    # For a vocabulary without BOS, llama.cpp would fill in whatever token has the id 11.
    return _CHATML_TEMPLATE if has_bos else _CHATML_TEMPLATE.replace(_BOS_LINE, "")


def is_byte_level(options: TrainingOptions) -> bool:
    return options.model in ("bpe", "unigram")


def needs_unknown(options: TrainingOptions) -> bool:
    """Such a tokenizer also drops white space."""
    return options.model in ("wordpiece", "word") or options.end_of_word is not None


def _special_tokens(options: TrainingOptions) -> tuple[list[str], dict[str, str]]:
    given = options.roles or {}
    if not isinstance(given, Mapping) or not set(given) <= set(Roles.__struct_fields__):
        raise InputError(
            f"roles is {given!r:.80}. Give tokens for any of {', '.join(Roles.__struct_fields__)}."
        )
    usual = _BERT_ROLES if options.model == "wordpiece" else {"eos": "<|endoftext|>"}
    listed = (
        ()
        if options.special_tokens is None
        else checked_texts("special_tokens", options.special_tokens)
    )
    if twice := [token for token, times in Counter(listed).items() if times > 1]:
        raise InputError(f"The special token {twice[0]!r:.80} is listed twice. List it once.")
    if options.special_tokens is not None:
        usual = {role: token for role, token in usual.items() if token in listed}
    roles = usual | dict(given)
    if needs_unknown(options):
        roles.setdefault("unk", "[UNK]" if options.model == "wordpiece" else "<unk>")
    # Something has to end a document, or the tokenizer could not build a dataset.
    free = [token for token in listed if token not in roles.values()]
    if ending := roles.get("sep") or next(iter(free), None):
        roles.setdefault("eos", ending)
    reserved = [f"<|reserved_{number}|>" for number in range(options.reserved)]
    with_roles = checked_texts("roles", roles.values())
    for_chat = _CHATML_TOKENS if options.chat_template == "chatml" else ()
    specials = list(dict.fromkeys([*listed, *with_roles, *for_chat, *reserved]))
    for token in specials:
        if len(token) == 1 or (options.model == "char-bpe" and token.startswith("<0x")):
            raise InputError(
                f"The special token {token!r} is also the token of a byte or a character. "
                "Choose another."
            )
    return specials, roles


def _normalizers(names: str | Iterable[str]) -> tuple[normalizers.Normalizer, ...]:
    listed = checked_texts("normalization", [names] if isinstance(names, str) else names)
    for name in listed:
        if name.lower() not in NORMALIZATIONS:
            raise InputError(
                f"There is no normalization called {name!r:.80}. "
                f"Give any of {', '.join(NORMALIZATIONS)}."
            )
    return tuple(step for name in listed for step in NORMALIZATIONS[name.lower()])


def _pre_tokenizers(options: TrainingOptions) -> tuple[pre_tokenizers.PreTokenizer, ...]:
    if needs_unknown(options):
        if options.digits is not None:
            raise InputError(
                "This model decodes with a space between words, so digits would break numbers up. "
                "Leave out digits, or choose bpe, unigram or char-bpe without end_of_word."
            )
        if options.pattern is not None:
            return pre_tokenizers.WhitespaceSplit(), _split(options.pattern)
        if options.model == "wordpiece":
            return (pre_tokenizers.Bert(),)
        return (
            pre_tokenizers.Whitespace()
            if options.model == "word"
            else pre_tokenizers.WhitespaceSplit(),
        )
    split = _split("default" if options.pattern is None else options.pattern)
    if not is_byte_level(options):
        # Spaces stay spaces: with a marker for them, the marker itself would be lost.
        return (split,)
    return (
        (pre_tokenizers.ByteLevel(use_regex=True),)
        if options.pattern == "gpt2"
        else (split, pre_tokenizers.ByteLevel())
    )


def _split(pattern: str) -> pre_tokenizers.Split:
    # A bare word is a mistyped name far more often than a pattern.
    if not isinstance(pattern, str) or not (pattern in PATTERNS or set(pattern) & set("\\[|+*")):
        raise InputError(
            f"There is no pattern called {pattern!r:.80}. Give one of {', '.join(PATTERNS)}, "
            "or a regular expression."
        )
    return pre_tokenizers.Split(Pattern(PATTERNS.get(pattern, pattern)))


def _post_processor(ids: Mapping[str, int]) -> PostProcessor:
    if "cls" in ids and "sep" in ids:
        first = (Slot(ids=(ids["cls"],)), Slot(0), Slot(ids=(ids["sep"],)))
        return PostProcessor(
            first, (*first, Slot(1, type_id=1), Slot(ids=(ids["sep"],), type_id=1))
        )
    if "bos" in ids:
        single = (Slot(ids=(ids["bos"],)), Slot(0))
        return PostProcessor(
            single, (*single, Slot(ids=(ids["bos"],), type_id=1), Slot(1, type_id=1))
        )
    return PostProcessor()


def _decoders(options: TrainingOptions) -> tuple[decoders.Decoder, ...] | None:
    if is_byte_level(options):
        return (decoders.ByteLevel(),)
    if options.model == "wordpiece":
        return (decoders.WordPiece(CONTINUING, cleanup=True),)
    if options.end_of_word is not None:
        return (decoders.EndOfWord(options.end_of_word),)
    return None if options.model == "word" else (decoders.ByteFallback(), decoders.Fuse())
