"""Any Spec as a .model file, if sentencepiece then gives its ids for every text.

That library reads special tokens in text as text, so they become control pieces.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import product

from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine import compile_engine
from tokenloom.tokenizer.formats.departures import Departure, any_of
from tokenloom.tokenizer.formats.sentencepiece import translation
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import AddedToken, Spec, decoders, models, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.merges import merged_to_a_pair, product_ids
from tokenloom.tokenizer.spec.models import PieceKind
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER, byte_fallback_ids, tokens_by_id

_Cuts = tuple[pre_tokenizers.PreTokenizer, ...]

_KEEP = "Keep it as a tokenizer.json"
_ORIGINAL = f"{_KEEP}, or start from the .model file that it was made from"
_TRAIN = (
    f'{_KEEP}, or train one with model="char-bpe" and pattern="sentencepiece" '
    "(--model char-bpe --pattern sentencepiece), and no normalization"
)
_SAVE = "Save it as a folder, whose tokenizer.model has a config beside it for the added tokens"
# sentencepiece keeps a sum of scores below about 2**17, and a float has 24 bits.
_SCORE_STEPS, _LARGEST_SCORE = 128, 1000
_USUAL_DECODERS = (decoders.Metaspace, decoders.SentencePiece, decoders.Denormalize)


def serialize(spec: Spec) -> bytes:
    # protobuf is slow to import.
    from tokenloom.tokenizer.formats.sentencepiece import model_file

    if isinstance(spec.model, models.SentencePiece):
        spec = _with_added_pieces(spec, spec.model)
    else:
        spec = as_sentencepiece(spec)
    return model_file.serialize(spec)


def leaves_out_decoders(spec: Spec) -> bool:
    steps = (step for step in spec.decoders or () if step not in translation.JOINS)
    return spec.decoders is None or not all(isinstance(step, _USUAL_DECODERS) for step in steps)


def departures(spec: Spec) -> tuple[Departure, ...]:
    """The unknown token is the one special token that text can always spell."""
    model = spec.model
    spelled = [token.content for token in spec.added_tokens if token.id == model.unk_id]
    if isinstance(model, models.Unigram) and model.unk_id is not None:
        spelled = [model.tokens[model.unk_id]]
    return tuple(Departure(f"It reads {t!r:.60} as plain text.", any_of([t])) for t in spelled)


def _with_added_pieces(spec: Spec, model: models.SentencePiece) -> Spec:
    """The tokens that a config adds become pieces."""
    (rules,) = spec.normalizers
    assert isinstance(rules, normalizers.SentencePiece)
    tokens = _tokens(spec, _SAVE)
    more = len(tokens) - len(model.tokens)
    kinds = [*model.kinds, *[PieceKind.UNUSED] * more]
    for token in spec.added_tokens:
        if token.id == model.unk_id:
            continue
        if token.special and kinds[token.id] in (PieceKind.NORMAL, PieceKind.BYTE):
            raise _unsupported(f"the special token {token.content!r:.80} also spells text", _SAVE)
        if not token.special and PieceKind.USER_DEFINED in model.kinds:
            reason = f"the added token {token.content!r:.80} goes before the user-defined pieces"
            raise _unsupported(reason, _SAVE)
        kinds[token.id] = _added_kind(token, rules, model.algorithm == "bpe", _SAVE)
    _require_distinct(tokens, kinds, _SAVE)
    scores = (*model.scores, *[0.0] * more)
    grown = structs.replace(model, tokens=tuple(tokens), scores=scores, kinds=tuple(kinds))
    return structs.replace(spec, model=grown)


def as_sentencepiece(spec: Spec) -> Spec:
    model = spec.model
    if not isinstance(model, models.BPE | models.Unigram):
        raise _unsupported(f"it has no {type(model).__name__} model", _TRAIN)
    if spec.is_byte_level:
        raise _unsupported("its pieces are characters, and these are byte-level", _TRAIN)
    if isinstance(model, models.BPE) and (model.continuing_prefix or model.end_suffix):
        raise _unsupported("it has no prefix or suffix for the parts of words", _TRAIN)
    if normalizers.SentencePiece in map(type, spec.normalizers):
        reason = "it adds scores in narrower floats than llama.cpp does"
        raise _unsupported(reason, "Keep it as a GGUF file, or start from the model's own .model")
    whole, bare = translation.without_user_defined(spec)
    rules, cuts = _rules_and_cuts(bare)
    tokens = _tokens(spec, _KEEP)
    kinds = _kinds(spec, model, tokens, rules, whole)
    _require_distinct(tokens, kinds, _KEEP)
    # Where every character has a piece or bytes, a cut can matter only inside a piece.
    at_marker = all(isinstance(step, pre_tokenizers.Metaspace) for step in cuts)
    if cuts and not (model.byte_fallback or (at_marker and SPACE_MARKER in tokens)):
        raise _unsupported("it joins unknown characters across the pre-tokenizer's cuts", _TRAIN)
    _require_uncut(whole, cuts)
    if isinstance(model, models.Unigram):
        scores = _unigram_scores(model, kinds)
        _require_uncut(
            [t for t, k in zip(tokens, kinds, strict=True) if k == PieceKind.NORMAL], cuts
        )
    else:
        scores = _bpe_scores(structs.replace(bare, splitters=cuts), kinds)
    pieces = models.SentencePiece(
        "bpe" if isinstance(model, models.BPE) else "unigram",
        tuple(tokens),
        (*scores, *[0.0] * (len(tokens) - len(scores))),
        tuple(kinds),
        kinds.index(PieceKind.UNKNOWN) if PieceKind.UNKNOWN in kinds else None,
        model.byte_fallback,
    )
    return Spec(pieces, (rules,), decoders=(decoders.SentencePiece(" \u2047 "),), roles=spec.roles)


def _rules_and_cuts(spec: Spec) -> tuple[normalizers.SentencePiece, _Cuts]:
    """What becomes of spaces, and the pre-tokenizers that must then make no difference."""
    steps, cuts = spec.normalizers, spec.splitters
    if steps == (normalizers.Prepend(SPACE_MARKER), translation.MARK_SPACES):
        steps = steps[::-1]
    if any(isinstance(step, normalizers.Precompiled) for step in steps):
        reason = "sentencepiece applies the Precompiled normalizer differently to decomposed text"
        raise _unsupported(reason, _ORIGINAL)
    for step in cuts:
        if isinstance(step, pre_tokenizers.Metaspace) and step.prepend_scheme != "never":
            raise _unsupported(
                "its Metaspace pre-tokenizer adds no space before a text that starts with one, "
                "and sentencepiece does",
                "Start from the .model file that it was made from, alone in a folder. Or, "
                "if such texts may change, replace that step in tokenizer.json by the normalizers "
                f"Prepend ({SPACE_MARKER}) and Replace (of a space by {SPACE_MARKER})",
            )
        if not _cuts_by_neighbours(step):
            raise _unsupported(
                f"it has no place for the cuts of this {type(step).__name__} pre-tokenizer", _TRAIN
            )
    if any(isinstance(step, pre_tokenizers.Metaspace) for step in cuts):
        if steps or len(cuts) > 1:
            raise _unsupported("it has no place for other steps beside Metaspace", _ORIGINAL)
        steps = (translation.MARK_SPACES,)
    if not steps:
        return normalizers.SentencePiece(b"", False, False, False, False), cuts
    for prefix, squeezes in product((False, True), repeat=2):
        rules = normalizers.SentencePiece(b"", prefix, squeezes, True, False)
        if translation.space_steps(rules) == steps:
            return rules, cuts
    names = ", ".join(type(step).__name__ for step in steps)
    raise _unsupported(f"it has no place for these normalizers ({names})", _TRAIN)


def _cuts_by_neighbours(step: pre_tokenizers.PreTokenizer) -> bool:
    """Whether it keeps all text, and the two characters beside a place decide if it cuts there."""
    match step:
        case pre_tokenizers.Split(Pattern(source, literal=True), behavior, invert=False):
            return len(source) == 1 and behavior != "Removed"
        case pre_tokenizers.Metaspace():
            return step.replacement == SPACE_MARKER
    ours = pre_tokenizers.Split(Pattern(published.SENTENCEPIECE))
    return step == ours or isinstance(step, pre_tokenizers.Digits)


def _tokens(spec: Spec, remedy: str) -> list[str]:
    tokens = tokens_by_id(spec)
    for number, token in enumerate(tokens):
        if not token:
            raise _unsupported(f"every id needs a piece, and {number} has none", remedy)
    return list(filter(None, tokens))


def _kinds(
    spec: Spec,
    model: models.BPE | models.Unigram,
    tokens: Sequence[str],
    rules: normalizers.SentencePiece,
    whole: Collection[str],
) -> list[PieceKind]:
    kinds = [PieceKind.USER_DEFINED if token in whole else PieceKind.NORMAL for token in tokens]
    unk_id, is_bpe = model.unk_id, isinstance(model, models.BPE)
    for token in spec.added_tokens:
        kinds[token.id] = _added_kind(token, rules, is_bpe and not whole, _KEEP)
    if len({token.normalized for token in spec.added_tokens if not token.special}) > 1:
        raise _unsupported("it cannot match some added tokens before the others", _KEEP)
    if model.byte_fallback:
        for byte, number in enumerate(byte_fallback_ids(model)):
            if number is None or kinds[number] is not PieceKind.NORMAL:
                raise _unsupported(f"byte fallback needs the piece <0x{byte:02X}>", _TRAIN)
            kinds[number] = PieceKind.BYTE
        if unk_id is None:
            # It never comes out, but other readers of the format look for one.
            named = (t for t in spec.added_tokens if t.content == (spec.roles.unk or "<unk>"))
            unk_id = next((token.id for token in named if token.special), None)
    elif unk_id is None or (isinstance(model, models.BPE) and not model.fuse_unk):
        raise _unsupported(
            "without byte fallback, it gives one unknown token for each run of unknown characters",
            _TRAIN,
        )
    if unk_id is not None:
        kinds[unk_id] = PieceKind.UNKNOWN
    return kinds


def _added_kind(
    token: AddedToken, rules: normalizers.SentencePiece, is_matched_first: bool, remedy: str
) -> PieceKind:
    """A user-defined piece is found in normalized text, and only BPE looks for it first."""
    if token.special:
        if len(token.content) == 1:
            raise _unsupported(f"the special token {token.content!r} is one character", remedy)
        return PieceKind.CONTROL
    cut_matters = rules.charsmap or rules.add_dummy_prefix or rules.remove_extra_whitespaces
    respelled = rules.escape_whitespaces and not {" ", SPACE_MARKER}.isdisjoint(token.content)
    has_options = token.single_word or token.lstrip or token.rstrip
    if cut_matters or respelled or has_options or not is_matched_first:
        raise _unsupported(
            f"sentencepiece would cut the text around the added token {token.content!r:.80} "
            "differently",
            f'{remedy}. Or, if text need not yield such tokens, set their "special" to true',
        )
    return PieceKind.USER_DEFINED


def _require_distinct(tokens: Sequence[str], kinds: Sequence[PieceKind], remedy: str) -> None:
    """sentencepiece keeps the pieces that text can yield in one table, and the rest in another."""
    reserved = (PieceKind.CONTROL, PieceKind.UNKNOWN, PieceKind.BYTE)
    counts = Counter(zip(tokens, (kind in reserved for kind in kinds), strict=True))
    for (token, _), count in counts.items():
        if count > 1:
            raise _unsupported(f"{token!r:.80} has more than one id", remedy)
    for token, kind in zip(tokens, kinds, strict=True):
        if "\0" in token and kind is not PieceKind.UNUSED:
            raise _unsupported(
                f"no piece may hold a NUL, and {token!r:.80} does",
                f"{remedy}, or train it on text without NULs",
            )


def _unigram_scores(model: models.Unigram, kinds: Sequence[PieceKind]) -> Sequence[float]:
    if model.byte_fallback:
        raise _unsupported("it does not read the text <0x41> as a byte, as Unigram does", _ORIGINAL)
    rows = list(zip(model.tokens, model.scores, kinds, strict=False))
    for token, score, kind in rows:
        if kind is PieceKind.NORMAL and (score * _SCORE_STEPS % 1 or abs(score) > _LARGEST_SCORE):
            raise _unsupported(
                "it adds Unigram scores in narrower floats, which round that of "
                f"{token!r:.80} and break ties differently",
                f"{_ORIGINAL}. Or, if ties may change, round the scores in tokenizer.json to "
                f"multiples of 1/{_SCORE_STEPS} between -{_LARGEST_SCORE} and 0",
            )
    token, _, kind = min(rows, key=lambda row: (row[1], row[2] is not PieceKind.NORMAL))
    if kind is not PieceKind.NORMAL:
        raise _unsupported(
            f"the special token {token!r:.80} has the lowest score, which unknown text goes by",
            "Give it the score 0 in tokenizer.json",
        )
    return model.scores


def _bpe_scores(spec: Spec, kinds: Sequence[PieceKind]) -> Sequence[float]:
    """A token is only ever made by the merge that ends its own encoding, so that one ranks it.

    sentencepiece would also join any other two symbols that spell it, but never meets them.
    """
    model = spec.model
    assert isinstance(model, models.BPE)
    tokens = [token or "" for token in model.tokens]
    ids = {token: number for number, token in enumerate(tokens)}
    ranks, products = {pair: n for n, pair in enumerate(model.merges)}, product_ids(model)
    for pair, number in zip(model.merges, products, strict=True):
        if {kinds[i] for i in (*pair, number)} - {PieceKind.NORMAL, PieceKind.USER_DEFINED}:
            reason = f"the merge that makes {tokens[number]!r:.80} has a special token or a byte"
            raise _unsupported(reason, _KEEP)
    made: dict[int, int] = {}
    for number, token in enumerate(tokens):
        if kinds[number] is PieceKind.NORMAL and (
            last := merged_to_a_pair([ids.get(each, -1) for each in token], ranks, products)
        ):
            if last not in ranks:
                raise _unsupported(
                    f"sentencepiece would make {token!r:.80}, as no merge does", _KEEP
                )
            made[number] = ranks[last]
    _require_uncut([tokens[number] for number in made], spec.splitters)
    if model.ignore_merges:
        taken = {*made, *(token.id for token in spec.added_tokens)}
        others = [t for number, t in enumerate(tokens) if len(t) > 1 and number not in taken]
        if words := _uncut(others, spec.splitters):
            reason = f"it looks up no whole words (ignore_merges), as {words[0]!r:.80} needs"
            raise _unsupported(reason, f"{_KEEP}, or extend it with that word as a term")
    order = {number: place for place, number in enumerate(sorted(made, key=made.__getitem__), 1)}
    # As in sentencepiece's own models, characters come after all that merging makes.
    return [
        -float(order.get(number, len(order) + 1)) if kinds[number] is PieceKind.NORMAL else 0.0
        for number in range(len(tokens))
    ]


def _uncut(tokens: list[str], cuts: _Cuts) -> list[str]:
    if not cuts:
        return tokens
    cutter = compile_engine(Spec(models.WordLevel(("",), 0), splitters=cuts))
    return [token for token in tokens if len(cutter.pre_tokenize(token)) == 1]


def _require_uncut(tokens: list[str], cuts: _Cuts) -> None:
    if crossing := set(tokens).difference(_uncut(tokens, cuts)):
        reason = f"it has no pre-tokenizer, and would yield {min(crossing)!r:.80} across a cut"
        raise _unsupported(reason, _ORIGINAL)


def _unsupported(reason: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"A .model file cannot express this tokenizer: {reason}. {remedy}.")
