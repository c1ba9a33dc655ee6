"""`digits`: pre-tokenizers that cut numbers into single digits or groups of three."""

from tokenloom.errors import InputError
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.pre_tokenizers import Digits, PreTokenizer, Split

DIGITS = ("single", "three", "three-right")


def with_digits(steps: tuple[PreTokenizer, ...], digits: str | None) -> tuple[PreTokenizer, ...]:
    """A known pattern is changed in place, which other formats can hold. Any other gains a step."""
    if digits is None:
        return steps
    if digits not in DIGITS:
        raise InputError(f"digits is {digits!r:.80}. Give one of {', '.join(DIGITS)}.")
    first, *rest = steps
    source = first.pattern.source if isinstance(first, Split) else ""
    if source == published.SENTENCEPIECE:
        if digits == "single":
            return steps
        raise InputError(
            "The pattern sentencepiece always cuts numbers into single digits. Leave out digits, "
            "or choose another pattern."
        )
    group = published.ONE_DIGIT if digits == "single" else published.THREE_DIGITS
    if changed := published.regrouped(source, group):
        steps = (Split(Pattern(changed)), *rest)
    else:
        steps = (Digits(individual=True) if digits == "single" else Split(Pattern(group)), *steps)
    if digits == "three-right":
        # After a cut behind the leading digits, threes from the left are threes from the right.
        return Split(Pattern(published.LEADING_DIGITS), "MergedWithPrevious"), *steps
    return steps
