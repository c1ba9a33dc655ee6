"""National identity numbers, checked by python-stdnum."""

import importlib
import re
from collections.abc import Iterator

# The module of stdnum, the form that is enough by itself, and the forms that count after a cue.
# A checksum alone lets one number in ten through.
_NUMBERS = (
    ("us.ssn", r"\d{3}-\d\d-\d{4}", r"\d{3} ?\d\d ?\d{4}", r"\bssn|social security"),
    ("us.itin", r"9\d\d-\d\d-\d{4}", r"9\d{8}", r"\bitin\b"),
    ("ca.sin", None, r"\d{3}[ -]?\d{3}[ -]?\d{3}", r"\bsin\b|\bnas\b|social insurance"),
    ("br.cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d", r"\d{9}-?\d\d", r"\bcpf"),
    ("cl.rut", r"\d\d?\.\d{3}\.\d{3}-[\dKk]", r"\d{7,8}-?[\dKk]", r"\brut\b|\brun\b"),
    ("gb.nhs", None, r"\d{3}[ -]?\d{3}[ -]?\d{4}", r"\bnhs"),
    ("fr.nir", r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", r"[12]\d{12} ?\d\d", r"\bnir\b|sécu|insee"),
    ("de.idnr", None, r"\d\d ?\d{3} ?\d{3} ?\d{3}", r"steuer|idnr|identifikationsn"),
    ("es.dni", r"\d{8}-?[A-Z]", r"\d\d\.?\d{3}\.?\d{3}[ -]?[A-Za-z]", r"\bdni|\bnif\b"),
    ("es.nie", r"[XYZ]\d{7}-?[A-Z]", r"[XYZxyz]\d{7}[ -]?[A-Za-z]", r"\bnie\b"),
    ("nl.bsn", None, r"\d{9}|\d{4}\.\d\d\.\d{3}", r"\bbsn|burgerservice"),
    ("be.nn", r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", r"\d{11}", r"rijksregister|registre national"),
    ("ch.ssn", r"756\.\d{4}\.\d{4}\.\d\d", r"756\d{10}", r"\bahv|\bavs"),
    ("pl.pesel", None, r"\d{11}", r"pesel"),
    ("se.personnummer", None, r"(?:19|20)?\d{6}-?\d{4}", r"personn"),
    ("no.fodselsnummer", None, r"\d{6} ?\d{5}", r"fødselsn|personn"),
    ("fi.hetu", None, r"\d{6}-\d{3}[\dA-Y]", r"hetu|henkilötunnus"),
    ("tr.tckimlik", None, r"\d{11}", r"kimlik|tckn"),
    ("ru.inn", None, r"\d{12}", r"\bинн"),
    ("za.idnr", None, r"\d{6} ?\d{4} ?\d\d ?\d", r"\bid n|identity n"),
    ("in_.aadhaar", None, r"\d{4}[ -]?\d{4}[ -]?\d{4}", r"aadha+r|आधार"),
    ("cn.ric", r"[1-8]\d{5}(?:19|20)\d{9}[\dXx]", r"\d{6} \d{8} \d{3}[\dXx]", r"身份[证證]"),
    ("jp.in_", None, r"\d{4}[ -]?\d{4}[ -]?\d{4}", r"マイナンバ|個人番号|my number"),
    ("kr.rrn", r"\d{6}-[1-8]\d{6}", r"\d{13}", r"주민"),
    ("th.pin", r"\d-\d{4}-\d{5}-\d\d-\d", r"\d{13}", r"ประชาชน"),
    ("au.tfn", None, r"\d{3} ?\d{3} ?\d{3}", r"\btfn|tax file"),
)
_CODES = {16: "it.codicefiscale", 18: "mx.curp"}


def _alone(form: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w+])(?<!\d[./-])(?:{form})(?!\w|[./-]\d)", re.A)


_PLAIN = [(module, _alone(form)) for module, form, _, _ in _NUMBERS if form]
_ANY_PLAIN = _alone("|".join(form for _, form, _, _ in _NUMBERS if form))
_CUED = [(module, _alone(form), re.compile(cue)) for module, _, form, cue in _NUMBERS]
# Without the word boundaries, re can skip to the letters that start a cue.
_ANY_CUE = re.compile("|".join(cue for *_, cue in _NUMBERS).replace(r"\b", ""))
# What each cue starts with, for the kernel.
CUES = [re.split(r"[+[]", cue)[0] for cue in _ANY_CUE.pattern.split("|")]


def numbers(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if end - start < 7:
        return
    before = text[:start].lower()
    # A letter may belong to the number at either end.
    start, end = max(0, start - 1), end + 4
    forms = _PLAIN if _ANY_PLAIN.search(text, start, end) else []
    if _ANY_CUE.search(before):
        # Only ASCII continues a cue, so that it counts next to an unspaced script too.
        before = re.sub("[\u0e00-\uffff]+", r" \g<0> ", before)
        forms = forms + [(module, form) for module, form, cue in _CUED if cue.search(before)]
    for module, form in forms:
        for match in form.finditer(text, start, end):
            if _is_valid(module, match[0]):
                yield match.span()


def codes(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if end - start in _CODES and _is_valid(_CODES[end - start], text[start:end]):
        yield start, end


def _is_valid(module: str, number: str) -> bool:
    if module in ("us.ssn", "es.dni"):
        number = re.sub("[ .]", "", number)
    return bool(importlib.import_module(f"stdnum.{module}").is_valid(number))
