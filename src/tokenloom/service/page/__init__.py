"""The page at /: a playground and a dashboard, in the report's look."""

from tokenloom.service.page.routes import router

__all__ = ["router"]
