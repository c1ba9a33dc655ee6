"""The HTTP service behind `tokenloom serve`."""
