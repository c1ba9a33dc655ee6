"""The health report. docs/metrics.md defines what it measures."""
