"""Classes that give a .model file's pieces other ids than sentencepiece does.

No algorithm looks at the order of the pieces. So the model is rebuilt in the class's order, and
is from then on a .model like any other.
"""

from collections.abc import Iterable

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import configuring
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, read_json_object
from tokenloom.tokenizer.formats.settings import UNNUMBERED, Settings
from tokenloom.tokenizer.formats.token_table import token_table
from tokenloom.tokenizer.spec import AddedToken
from tokenloom.tokenizer.spec.models import PieceKind, SentencePiece

_Piece = tuple[str, float, PieceKind]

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


def as_marian(model: SentencePiece, path: str | None) -> tuple[SentencePiece, list[AddedToken]]:
    """The model in the order of a vocab.json that both languages share, and the language codes."""
    if path is None:
        raise InputError(
            "Marian takes its ids from vocab.json. Put that in a folder with the model, which "
            "must be named source.spm or target.spm."
        )
    with blaming(path):
        file = Fields(read_json_object(path))
        tokens = token_table({token: file.get(token, int) for token in file.values}, "vocabulary")
    if None in tokens or model.algorithm != "unigram" or model.byte_fallback:
        raise _not_marian(f"{path} skips an id, or the model is not Unigram without byte fallback")
    # The model's <s> is nothing special to Marian.
    own = {piece[0]: piece for piece in _pieces(model) if piece[2] is not PieceKind.CONTROL}
    # Marian looks each piece up after sentencepiece has run, and so each run of unknown characters.
    if lost := [token for token in own if token not in file.values]:
        raise _not_marian(
            f"{path} lacks {len(lost):,} of the model's pieces, such as {lost[0]!r:.80}, which "
            "Marian turns into <unk> after splitting"
        )
    reserved = ("</s>", "<pad>")
    others = [token for token in file.values if token not in own and token not in reserved]
    codes = [token for token in others if token.startswith(">>") and token.endswith("<<")]
    if found := [t for t in others if own.keys().isdisjoint(t) and t not in (*codes, "<s>")]:
        raise _not_marian(
            f"{path} has ids for {len(found):,} tokens such as {found[0]!r:.80}, which are unknown "
            "to the model and which Marian looks up after splitting"
        )
    # The other language's pieces can be decoded, and no text yields them.
    own |= {token: (token, 0.0, PieceKind.UNUSED) for token in others}
    pieces = [own.get(token, (token, 0.0, PieceKind.CONTROL)) for token in filter(None, tokens)]
    return _rebuilt(model, pieces), [AddedToken(UNNUMBERED, code) for code in codes]


def _not_marian(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{reason}. tokenloom cannot give those ids, so use transformers' MarianTokenizer. To see "
        "or count the pieces, load a copy of this file from a folder of its own."
    )


def _pieces(model: SentencePiece) -> list[_Piece]:
    return list(zip(model.tokens, model.scores, model.kinds, strict=True))


def _rebuilt(model: SentencePiece, pieces: Iterable[_Piece]) -> SentencePiece:
    tokens, scores, kinds = zip(*pieces, strict=True)
    unk_id = kinds.index(PieceKind.UNKNOWN)
    return structs.replace(model, tokens=tokens, scores=scores, kinds=kinds, unk_id=unk_id)
