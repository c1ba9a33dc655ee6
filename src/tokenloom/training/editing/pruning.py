"""`prune`: a smaller vocabulary that can still encode all that the old one could."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline import Corpus, CorpusLike, Progress, as_corpus, open_executor
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.edits import edited
from tokenloom.tokenizer.spec import Slot, Spec, models
from tokenloom.tokenizer.spec.merges import product_ids
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id
from tokenloom.training.editing.dropping import dropping_order, named_ids
from tokenloom.training.editing.glossary import term_ids
from tokenloom.training.editing.parents import Subwords, editable_spec, finished, subword_model
from tokenloom.training.editing.usage import cost_of, count_uses
from tokenloom.training.options import checked_texts


def prune(
    tok: Tokenizer,
    corpus: CorpusLike | None = None,
    *,
    vocab_size: int | None = None,
    drop: Sequence[str] = (),
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Keep the `vocab_size` tokens that serve the corpus best, in their old order.

    The tokens in `drop` go in any case, with those that a BPE makes from them; that alone needs no
    corpus and no size. Bytes, characters and added tokens stay, as do terms that are not named.
    `provenance["pruned"]["new_ids"]` gives each old id's new one, or None.
    """
    spec = editable_spec(tok)
    model = subword_model(spec)
    ids = [i for i, token in enumerate(tokens_by_id(spec)) if token is not None]
    drop = checked_texts("drop", drop)
    if vocab_size is None and not drop:
        raise InputError(
            "There is nothing to prune. Give vocab_size (--vocab-size) or drop (--drop)."
        )
    if vocab_size is not None and corpus is None:
        raise InputError(
            "vocab_size (--vocab-size) needs a corpus to choose the tokens by. Give one."
        )
    terms = term_ids(tok)
    named = named_ids(spec, drop, terms) if drop else set()
    most = len(ids) - len(named)
    vocab_size = most if vocab_size is None else whole_number("vocab_size", vocab_size, 1, most)
    if corpus is None:
        source = Corpus.from_texts([tok.decode([i]) for i in sorted(named)])
    else:
        source = as_corpus(corpus)
    with (
        open_executor(threads, scheduler) as executor,
        source.replayable() as text,
    ):
        uses, record = count_uses(text, tok, "counting", executor, progress)
        spare = dropping_order(spec, uses.tolist(), terms - named)
        order = [*named, *(i for i in spare if i not in named)]
        if vocab_size < (least := len(ids) - len(order)):
            raise InputError(
                f"This tokenizer needs {least:,} tokens for its bytes, characters, terms and added "
                f"tokens. Give a vocab_size (--vocab-size) of at least {least}."
            )
        dropped = set(order[: len(ids) - vocab_size])
        new_ids = {old: new for new, old in enumerate(i for i in ids if i not in dropped)}
        pruned = finished(tok, _renumbered(spec, model, new_ids), list(new_ids))
        later_uses, _ = count_uses(text, pruned, "measuring", executor, progress)
    facts = {
        # A token may be dropped because it is private, so its text is not recorded.
        "options": {"vocab_size": vocab_size} | ({"drop": sorted(named)} if drop else {}),
        **({} if corpus is None else {"corpus": record}),
        "before": cost_of(uses, tok),
        "after": cost_of(later_uses, pruned),
        "new_ids": [new_ids.get(old) for old in range(tok.vocab_size)],
    }
    return edited(tok, pruned, "pruned", facts)


def _renumbered(spec: Spec, model: Subwords, new_ids: Mapping[int, int]) -> Spec:
    def frame(slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
        return tuple(structs.replace(s, ids=tuple(new_ids[i] for i in s.ids)) for s in slots)

    framing = spec.framing
    return structs.replace(
        spec,
        model=_renumbered_model(model, new_ids),
        added_tokens=tuple(structs.replace(t, id=new_ids[t.id]) for t in spec.added_tokens),
        framing=structs.replace(framing, single=frame(framing.single), pair=frame(framing.pair)),
    )


def _renumbered_model(model: Subwords, new_ids: Mapping[int, int]) -> Subwords:
    kept = [old for old in new_ids if old < len(model.tokens)]
    changes: dict[str, object] = {
        "tokens": tuple(model.tokens[old] for old in kept),
        "unk_id": None if model.unk_id is None else new_ids[model.unk_id],
    }
    if isinstance(model, models.Unigram):
        changes["scores"] = tuple(model.scores[old] for old in kept)
    if isinstance(model, models.BPE):
        changes["merges"] = tuple(
            (new_ids[left], new_ids[right])
            for (left, right), product in zip(model.merges, product_ids(model), strict=True)
            if left in new_ids and right in new_ids and product in new_ids
        )
    return structs.replace(model, **changes)
