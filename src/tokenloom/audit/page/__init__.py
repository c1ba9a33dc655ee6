"""Self-contained pages: the report's, and the look and token view that others can share."""

from tokenloom.audit.page.report_page import render_page

__all__ = ["render_page"]
