"""Whether a tokenizer, a model and a dataset belong together."""

from collections.abc import Iterator

from tokenloom.datasets.manifest import Manifest
from tokenloom.models.check.files import (
    Files,
    absent_token_findings,
    leftover_findings,
    read_files,
    rebuilding_findings,
)
from tokenloom.models.check.model import (
    Model,
    context_findings,
    identity_findings,
    is_own,
    role_findings,
    row_findings,
)
from tokenloom.models.check.results import (
    Check,
    Finding,
    Outcome,
    Unchecked,
    UnderTrained,
    error,
    some,
    warning,
)
from tokenloom.models.check.target import Target, target_findings
from tokenloom.models.check.template import template_findings
from tokenloom.models.check.training import training_findings
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import Spec, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET, BYTE_TOKENS, TEXT_BYTES

_MODEL_CHECKS = ("fingerprint", "rows", "special_tokens", "context_length", "new_rows")
_FILE_CHECKS = ("padding_truncation", "rebuild")
_CHECKS = (*_MODEL_CHECKS, "dataset", "template", "bytes", *_FILE_CHECKS, "target", "under_trained")

_REMEDY = "Run `tokenloom report` on your corpus to see how much text is lost."


def run_checks(
    tok: Tokenizer,
    files: Files | None,
    model: Model | None,
    dataset: Manifest | None,
    target: Target | None = None,
    rare: tuple[UnderTrained, ...] | Unchecked = (),
) -> Check:
    outcomes = [*_against_model(tok, model), *_in_files(tok, files, model)]
    if dataset is None:
        outcomes.append(Unchecked("dataset", "No dataset was given."))
    else:
        outcomes += dataset_findings(tok, dataset, model)
    if not tok.spec.chat_templates:
        outcomes.append(Unchecked("template", "The tokenizer has no chat template."))
    for name in tok.spec.chat_templates:
        outcomes += template_findings(tok, name)
    outcomes += byte_findings(tok.spec)
    if target is not None:
        outcomes += target_findings(tok, target)
    if isinstance(rare, Unchecked):
        outcomes.append(rare)
    # Nearly every model has some under-trained tokens, so they are listed and not judged.
    checks = [name for name in _CHECKS[:-1] if name != "target" or target]
    outcomes.sort(key=lambda outcome: _CHECKS.index(outcome.check))
    findings = [outcome for outcome in outcomes if isinstance(outcome, Finding)]
    findings.sort(key=lambda finding: finding.severity != "error")
    return Check(
        ok=all(finding.severity != "error" for finding in findings),
        fingerprint=tok.fingerprint,
        findings=tuple(findings),
        passed=tuple(name for name in checks if all(o.check != name for o in outcomes)),
        unchecked=tuple(outcome for outcome in outcomes if isinstance(outcome, Unchecked)),
        under_trained=() if isinstance(rare, Unchecked) else rare,
    )


def _against_model(tok: Tokenizer, model: Model | None) -> Iterator[Outcome]:
    if model is None:
        yield from (Unchecked(name, "No model was given.") for name in _MODEL_CHECKS)
        return
    yield from row_findings(tok, model)
    yield from role_findings(tok, model)
    yield from context_findings(tok, model)
    yield from identity_findings(tok, model)
    yield from training_findings(model.new_rows)


def _in_files(tok: Tokenizer, files: Files | None, model: Model | None) -> Iterator[Outcome]:
    if files is None and model and model.own.sources and is_own(tok, model):
        files = read_files(model.own.sources)
    if files is None:
        reason = "The tokenizer was not given as files. Name its folder or hub id."
        yield from (Unchecked(name, reason) for name in _FILE_CHECKS)
        return
    yield from absent_token_findings(tok, files)
    yield from leftover_findings(files)
    if files.is_tokenizer_json:
        config = files.model_config or (model.config if model else {})
        yield from rebuilding_findings(tok.spec, files, config)
    else:
        yield Unchecked("rebuild", "There is no tokenizer.json whose pipeline could be set aside.")


def dataset_findings(tok: Tokenizer, manifest: Manifest, model: Model | None) -> Iterator[Finding]:
    maker, ending, eos = manifest.tokenizer, manifest.separators.after, tok.spec.roles.eos
    if maker.fingerprint != tok.fingerprint:
        yield error(
            "dataset",
            f"The dataset was built with another tokenizer: {maker.fingerprint:.12} of "
            f"{maker.vocab_size:,} ids, and this is {tok.fingerprint:.12} of {tok.vocab_size:,}.",
            "Build the dataset again with this tokenizer, or use the one that built it.",
        )
    elif ending and eos and tok.token_to_id(eos) not in ending:
        yield warning(
            "dataset",
            f"Documents end with the id {ending[-1]}, and not with the EOS token {eos!r:.60}.",
            "If the model is to learn where to stop, build the dataset again with --separator "
            "set to the EOS token.",
        )
    if model and model.context and manifest.pack and manifest.pack > model.context.length:
        yield (error if model.context.is_hard else warning)(
            "dataset",
            f"The dataset is packed in rows of {manifest.pack:,} ids, and the model takes "
            f"{model.context.length:,}.",
            f"Build it again with --pack {model.context.length}.",
        )


def byte_findings(spec: Spec) -> Iterator[Finding]:
    model, known = spec.model, set(spec.model.tokens)
    fate = "dropped or refused"
    if model.unk_id is not None:
        fate = f"encoded as {model.tokens[model.unk_id]!r:.60}"
    steps = (*spec.normalizers, *spec.splitters)
    by_bytes = any(
        isinstance(step, normalizers.ByteLevel | pre_tokenizers.ByteLevel) for step in steps
    )
    falls_back = getattr(model, "byte_fallback", False)
    if not (by_bytes or falls_back):
        message = f"There are no byte tokens, so a character outside the vocabulary is {fate}."
        yield warning("bytes", message, _REMEDY)
        return

    def has_token(byte: int) -> bool:
        character = ALPHABET[byte] if by_bytes else chr(byte) if byte < 0x80 else None
        if character is not None and character in known:
            return True
        needed = ALPHABET[byte].encode() if by_bytes else [byte]
        return falls_back and all(BYTE_TOKENS[each] in known for each in needed)

    missing = [byte for byte in range(256) if not has_token(byte)]
    if in_text := [f"0x{byte:02X}" for byte in missing if byte in TEXT_BYTES]:
        message = (
            f"The vocabulary lacks {len(missing)} of the 256 bytes. Those that UTF-8 "
            f"text can hold are {fate}: {some(in_text, 12)}."
        )
        yield warning("bytes", message, _REMEDY)
