"""Personal data and secrets to placeholders."""

from tokenloom.corpus.redaction.redactor import Redactor
from tokenloom.corpus.redaction.scanning import KINDS

__all__ = ["KINDS", "Redactor"]
