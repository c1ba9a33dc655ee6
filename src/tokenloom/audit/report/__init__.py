"""The health report. docs/metrics.md defines what it measures."""

from tokenloom.audit.report.measuring import report
from tokenloom.audit.report.results import Report

__all__ = ["Report", "report"]
