"""The order in which a model can spare its tokens, the least missed first."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from tokenloom.errors import InputError
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.byte_level import to_byte_level
from tokenloom.tokenizer.spec.merges import Pair, merged_to_a_pair, product_ids
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids, tokens_by_id
from tokenloom.training.editing.new_tokens import affixes_of, space_marker
from tokenloom.training.editing.parents import Subwords, subword_model


def named_ids(spec: Spec, names: Sequence[str], terms: Collection[int]) -> set[int]:
    """The tokens with these texts or spellings, and those that a BPE makes from them."""
    model, tokens = subword_model(spec), tokens_by_id(spec)
    ids = {token: i for i, token in enumerate(tokens)}
    needed = _needed(spec)
    parts = _parts_of_products(model) if isinstance(model, models.BPE) else {}
    spare = {*parts, *_spelled_by_characters(model)} - needed
    products = defaultdict(list)
    for product, pair in parts.items():
        for part in pair:
            products[part].append(product)
    named = {_id_of(name, ids, spec): name for name in names}
    dropped = set(named)
    for token_id, name in named.items():
        if token_id not in spare:
            raise InputError(
                f"The token {name!r:.80} cannot be dropped: bytes, characters, and special and "
                "added tokens always stay. Leave it out."
            )
        family = [token_id]
        for member in family:
            family += (fresh := set(products[member]) - dropped)
            dropped |= fresh
        if held := [i for i in family if i in needed or (i in terms and i not in named)]:
            raise InputError(
                f"The token {name!r:.80} cannot be dropped: the term or added token "
                f"{tokens[held[0]]!r:.80} is made from it. Leave it out, or drop that term too."
            )
    return dropped


def _id_of(name: str, ids: Mapping[str | None, int], spec: Spec) -> int:
    marked = name.replace(" ", space_marker(spec) or " ")
    for spelling in (to_byte_level(name.encode()) if spec.is_byte_level else marked, name):
        if spelling in ids:
            return ids[spelling]
    raise InputError(
        f"There is no token {name!r:.80} to drop. Give its text, with any space that starts it, "
        "or its spelling in the vocabulary."
    )


def _needed(spec: Spec) -> set[int | None]:
    model = subword_model(spec)
    named = {*spec.special_tokens_map.values(), *spec.extra_special_tokens}
    return {
        model.unk_id,
        *byte_fallback_ids(model),
        *(token.id for token in spec.added_tokens),
        *(i for slot in (*spec.framing.single, *spec.framing.pair) for i in slot.ids),
        *(i for i, token in enumerate(model.tokens) if token in named),
    }


def dropping_order(spec: Spec, uses: Sequence[int], kept: Collection[int]) -> list[int]:
    """Any text that the model can encode, it still can without any first part of these ids."""
    model, needed = subword_model(spec), {*kept, *_needed(spec)}
    if isinstance(model, models.BPE):
        return _leaves_first(model, list(uses), needed)
    spare = [i for i in _spelled_by_characters(model) if i not in needed]
    if isinstance(model, models.Unigram):
        return sorted(spare, key=lambda i: (uses[i], model.scores[i], -i))
    return sorted(spare, key=lambda i: (uses[i], -len(model.tokens[i] or ""), -i))


def _characters_of(token: str, prefix: str, suffix: str) -> list[str]:
    """The tokens of its characters, each with the affixes that it would have there."""
    text = token.removeprefix(prefix).removesuffix(suffix)
    forms = [prefix + character for character in text]
    if forms and not token.startswith(prefix):
        forms[0] = text[0]
    if forms and token.endswith(suffix):
        forms[-1] += suffix
    return forms


def _spelled_by_characters(model: Subwords) -> list[int]:
    known, affixes = set(model.tokens), affixes_of(model)
    spellings = (_characters_of(token or "", *affixes) for token in model.tokens)
    return [i for i, forms in enumerate(spellings) if len(forms) > 1 and known.issuperset(forms)]


def _leaves_first(model: models.BPE, uses: list[int], needed: Collection[int | None]) -> list[int]:
    """A token can go once no other is made from it, and its uses then pass to its two parts."""
    parts = _parts_of_products(model)
    dependants = Counter(part for pair in parts.values() for part in pair)
    leaves = [(uses[i], -i) for i in parts if not dependants[i] and i not in needed]
    heapq.heapify(leaves)
    order = []
    while leaves:
        count, negated = heapq.heappop(leaves)
        order.append(-negated)
        for part in parts[-negated]:
            uses[part] += count
            dependants[part] -= 1
            if not dependants[part] and part in parts and part not in needed:
                heapq.heappush(leaves, (uses[part], -part))
    return order


def _parts_of_products(model: models.BPE) -> dict[int, Pair]:
    """Of several merges that spell one token, only the one that ends its own encoding ever runs."""
    products = product_ids(model)
    ranks = {pair: rank for rank, pair in enumerate(model.merges)}
    ids = {token: i for i, token in enumerate(model.tokens)}
    ways: dict[int, list[Pair]] = defaultdict(list)
    for pair, product in zip(model.merges, products, strict=True):
        ways[product].append(pair)
    parts = {}
    for product, pairs in ways.items():
        parts[product] = pairs[0]
        if len(pairs) > 1:
            forms = _characters_of(model.tokens[product] or "", *affixes_of(model))
            last = merged_to_a_pair([ids.get(form, -1) for form in forms], ranks, products)
            if last in pairs:
                parts[product] = last
    return parts
