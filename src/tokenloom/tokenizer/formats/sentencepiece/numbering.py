"""Classes that give a .model file's pieces other ids than sentencepiece does.

No algorithm looks at the order of the pieces. So the model is rebuilt in the class's order.
fairseq's is from then on a .model like any other.
"""

import json
from collections.abc import Iterable, Iterator

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import configuring
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, read_content, read_json_object
from tokenloom.tokenizer.formats.locating import Sources
from tokenloom.tokenizer.formats.sentencepiece import model_file
from tokenloom.tokenizer.formats.settings import UNNUMBERED, Settings
from tokenloom.tokenizer.formats.token_table import token_table
from tokenloom.tokenizer.spec import AddedToken, Spec
from tokenloom.tokenizer.spec.models import (
    MARIAN_TARGET_NAMES,
    Marian,
    Piece,
    PieceKind,
    SentencePiece,
)

_MBART_CODES = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"
)
_MBART50_CODES = (
    f"{_MBART_CODES} af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN "
    "pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
_HEAD = "<s> <pad> </s> <unk>"
# What each class puts in place of sentencepiece's <unk> <s> </s>, and the codes of its languages.
FAIRSEQ = {
    "XLMRobertaTokenizer": (_HEAD, ""),
    "CamembertTokenizer": ("<s>NOTUSED <pad> </s>NOTUSED <unk> <unk>NOTUSED <s> </s>", ""),
    "MBartTokenizer": (_HEAD, _MBART_CODES),
    "MBart50Tokenizer": (_HEAD, _MBART50_CODES),
    # Its configs list them.
    "NllbTokenizer": (_HEAD, ""),
}


def as_fairseq(model: SentencePiece, settings: Settings) -> tuple[SentencePiece, list[AddedToken]]:
    """The model, and the tokens that follow its pieces."""
    name = settings.class_name or ""
    head, codes = map(str.split, FAIRSEQ[name])
    if model.tokens[:3] != ("<unk>", "<s>", "</s>") or model.unk_id or "<pad>" in model.tokens:
        raise configuring.not_stated(
            f"this model does not reserve just <unk>, <s> and </s>, and then {name} has rules of "
            "its own"
        )
    if name == "NllbTokenizer":
        codes = list(settings.extra_special_tokens)
    first = [(t, 0.0, PieceKind.UNKNOWN if t == "<unk>" else PieceKind.CONTROL) for t in head]
    following = [AddedToken(UNNUMBERED, code, special=True) for code in codes]
    if mask := settings.roles.get("mask", "<mask>"):
        following.append(AddedToken(UNNUMBERED, mask, special=True, lstrip=True))
    return _rebuilt(model, [*first, *_pieces(model)[3:]]), following


def as_marian(
    model: SentencePiece, settings: Settings, sources: Sources
) -> tuple[Marian, list[AddedToken]]:
    """The model with the ids of vocab.json, and the codes of the target languages."""
    is_apart = sources.main.endswith("target.spm") and settings.option(
        "separate_vocabs", bool, False
    )
    name = "target_vocab.json" if is_apart else "vocab.json"
    if (path := sources.find(name)) is None:
        raise InputError(
            f"Marian takes its ids from {name}. Put that in a folder with the model, which "
            "must be named source.spm or target.spm."
        )
    with blaming(path):
        file = Fields(read_json_object(path))
        table = token_table({token: file.get(token, int) for token in file.values}, "vocabulary")
    tokens = [token for token in table if token is not None]
    if len(tokens) < len(table):
        raise _not_marian(f"{path} skips the id {table.index(None)}")
    if model.algorithm != "unigram" or model.byte_fallback:
        raise _not_marian("this Marian model is not Unigram, or has byte fallback")
    # The model's <s> is nothing special to Marian.
    own = {p[0]: p for p in _pieces(model) if p[2] not in (PieceKind.CONTROL, PieceKind.UNUSED)}
    unknown = settings.roles.get("unk", "<unk>")
    if unknown not in file.values or unknown != model.tokens[model.unk_id or 0]:
        raise _not_marian(f"the model and {path} do not share the unknown token {unknown!r:.80}")
    # The other language's pieces can be decoded, and only a run of unknown characters yields one.
    kinds = dict.fromkeys(("</s>", "<pad>"), PieceKind.CONTROL)
    pieces = [own.pop(t, (t, 0.0, kinds.get(t, PieceKind.UNUSED))) for t in tokens]
    codes = [AddedToken(UNNUMBERED, t) for t in tokens if t.startswith(">>") and t.endswith("<<")]
    numbered = structs.asdict(_rebuilt(model, pieces))
    rest = tuple(sorted(own.values()))
    return Marian(**numbered, unnumbered=rest, target_files=tuple(_target_files(sources))), codes


def marian_files(spec: Spec, model: Marian) -> dict[str, bytes]:
    """The files from which `as_marian` makes this model again."""
    own = [piece for piece in _pieces(model) if piece[2] is not PieceKind.UNUSED]
    source = structs.replace(spec, model=_rebuilt(model, [*own, *model.unnumbered]))
    ids = {token: number for number, token in enumerate(model.tokens)}
    return dict(model.target_files) | {
        "source.spm": model_file.serialize(source),
        "vocab.json": json.dumps(ids, indent=2).encode() + b"\n",
    }


def _target_files(sources: Sources) -> Iterator[tuple[str, bytes]]:
    for name in MARIAN_TARGET_NAMES:
        if path := sources.find(name):
            with blaming(path):
                yield name, read_content(path)


def _not_marian(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{reason}. tokenloom cannot give Marian's ids then, so use transformers' MarianTokenizer. "
        "To see or count the pieces, load a copy of this file from a folder of its own."
    )


def _pieces(model: SentencePiece) -> list[Piece]:
    return list(zip(model.tokens, model.scores, model.kinds, strict=True))


def _rebuilt(model: SentencePiece, pieces: Iterable[Piece]) -> SentencePiece:
    tokens, scores, kinds = zip(*pieces, strict=True)
    unk_id = kinds.index(PieceKind.UNKNOWN)
    return SentencePiece(model.algorithm, tokens, scores, kinds, unk_id, model.byte_fallback)
