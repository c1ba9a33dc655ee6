"""Text that fits a model: chats, token budgets and chunks."""
