"""tokenizer_config.json and the files that go with it: roles, context length, chat template."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from msgspec import structs

from tokenloom.formats import locating
from tokenloom.formats.fields import Fields
from tokenloom.formats.files import blaming, read_json_object, read_text
from tokenloom.spec import AddedToken, Roles, Spec
from tokenloom.spec.validation import check_id, invalid

EXTRA_TOKEN_KEYS = ("additional_special_tokens", "extra_special_tokens")
# The classes of transformers that take a tokenizer as its files describe it.
GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend", "SentencePieceBackend")
BERT_ROLES = Roles(unk="[UNK]", pad="[PAD]", sep="[SEP]", cls="[CLS]", mask="[MASK]")
ROBERTA_ROLES = Roles("<s>", "</s>", "<unk>", "<pad>", sep="</s>", cls="<s>", mask="<mask>")
# Older configs leave the roles to their class's defaults. The tokens give the class away.
_CUSTOMARY_ROLES = (
    BERT_ROLES,
    ROBERTA_ROLES,
    Roles(bos="<s>", eos="</s>", unk="<unk>"),
    Roles(eos="</s>", unk="<unk>", pad="<pad>"),
    Roles(bos="<|endoftext|>", eos="<|endoftext|>", unk="<|endoftext|>"),
)
# transformers writes 10**30 for "no limit".
LONGEST_CONTEXT = 10**18
UNNUMBERED = -1


class Settings(NamedTuple):
    """What the files beside a vocabulary say. `path` is the one to name in messages."""

    path: str | None
    config: Fields
    # Whether any config is there, if only the model's. Then the customary roles apply.
    configured: bool
    # Without "Fast" at its end.
    class_name: str | None
    # A role that maps to None is stated to be empty.
    roles: dict[str, str | None]
    # Tokens that come with an id, then special tokens that are only named.
    tokens: tuple[AddedToken, ...]
    context_length: int | None
    chat_template: str | None

    def option(self, key: str, kind: Any, default: Any) -> Any:
        with blaming(self.path or locating.CONFIG):
            return self.config.get(key, kind, default)

    def roles_among(self, tokens: Collection[str | None]) -> Roles:
        """The stated roles, and for the others the custom that these tokens follow."""
        for custom in () if self.class_name in GENERIC_CLASSES else _CUSTOMARY_ROLES:
            if all(token is None or token in tokens for token in structs.astuple(custom)):
                return structs.replace(custom, **self.roles)
        return Roles(**self.roles)


def read(sources: locating.Sources) -> Settings:
    path, config = _open(sources, locating.CONFIG)
    with blaming(path or ""):
        class_name = config.get("tokenizer_class", str, "").removesuffix("Fast") or None
        roles, named = _named_tokens(config)
        numbered = list(_numbered_tokens(config))
        context_length = _context_length(config)
        chat_template = _chat_template(config)
    # As in transformers, the older files count only where the config is of their time.
    if not config.has("added_tokens_decoder"):
        map_path, special_tokens_map = _open(sources, locating.SPECIAL_TOKENS_MAP)
        with blaming(map_path or ""):
            mapped_roles, mapped = _named_tokens(special_tokens_map)
        roles, named = roles | mapped_roles, named | mapped
        added_path, added = _open(sources, locating.ADDED_TOKENS)
        with blaming(added_path or ""):
            numbered = list(_old_numbered_tokens(added, named))
        path = path or map_path or added_path
    if template_path := sources.find(locating.CHAT_TEMPLATE):
        with blaming(template_path):
            chat_template = read_text(template_path)
    tokens = (*sorted(numbered, key=lambda token: token.id), *named.values())
    configured = bool(path or sources.find(locating.MODEL_CONFIG))
    return Settings(
        path, config, configured, class_name, roles, tokens, context_length, chat_template
    )


def write(spec: Spec) -> dict[str, Any]:
    """The keys of a tokenizer_config.json that every format shares."""
    config: dict[str, Any] = {
        f"{role}_token": token for role, token in structs.asdict(spec.roles).items()
    }
    if spec.context_length is not None:
        config["model_max_length"] = spec.context_length
    rows = {str(token.id): structs.asdict(token) for token in spec.added_tokens}
    for row in rows.values():
        del row["id"]
    return config | {"added_tokens_decoder": rows, "clean_up_tokenization_spaces": False}


def _open(sources: locating.Sources, name: str) -> tuple[str | None, Fields]:
    if (path := sources.find(name)) is None:
        return None, Fields({})
    with blaming(path):
        return path, Fields(read_json_object(path))


def _named_tokens(file: Fields) -> tuple[dict[str, str | None], dict[str, AddedToken]]:
    roles: dict[str, str | None] = {}
    tokens = []
    for role in Roles.__struct_fields__:
        if file.has(key := f"{role}_token"):
            token = _named_token(file.get(key, str | dict[str, Any], ""), key)
            roles[role] = token.content or None
            tokens.append(token)
    for key in EXTRA_TOKEN_KEYS:
        values = file.get(key, list[str | dict[str, Any]] | dict[str, str | dict[str, Any]], [])
        for number, value in enumerate(values.values() if isinstance(values, dict) else values):
            tokens.append(_named_token(value, f"{key}[{number}]"))
    return roles, {token.content: token for token in tokens if token.content}


def _named_token(value: str | dict[str, Any], place: str) -> AddedToken:
    row = {"content": value} if isinstance(value, str) else value
    return _token(Fields(row | {"special": True}, place), UNNUMBERED)


def _numbered_tokens(config: Fields) -> Iterator[AddedToken]:
    rows = config.get("added_tokens_decoder", dict[str, dict[str, Any]], {})
    for key, row in rows.items():
        place = f"added_tokens_decoder.{key:.40}"
        if not (key.isdecimal() and len(key) < 20):
            raise invalid(place, "the key is not an id")
        check_id(int(key), place)
        yield _token(Fields(row, place), int(key))


def _old_numbered_tokens(file: Fields, named: dict[str, AddedToken]) -> Iterator[AddedToken]:
    for content in file.values:
        check_id(number := file.get(content, int), content)
        special = content in named
        yield AddedToken(number, content, special=special, normalized=not special)


def _token(row: Fields, number: int) -> AddedToken:
    special = row.get("special", bool, False)
    flags = {flag: row.get(flag, bool, False) for flag in ("single_word", "lstrip", "rstrip")}
    normalized = row.get("normalized", bool, not special)
    return AddedToken(number, row.get("content", str), special, normalized, **flags)


def _context_length(config: Fields) -> int | None:
    key = "model_max_length" if config.has("model_max_length") else "max_len"
    length = config.get(key, int | float, math.inf)
    return int(length) if 1 <= length < LONGEST_CONTEXT else None


def _chat_template(config: Fields) -> str | None:
    templates = config.get("chat_template", str | list[dict[str, str]] | dict[str, str], None)
    if isinstance(templates, list):
        rows = config.children("chat_template")
        templates = {row.get("name", str): row.get("template", str) for row in rows}
    template: str | None = templates.get("default") if isinstance(templates, dict) else templates
    return template
