"""Token and length counts that hold no text and merge exactly."""
