"""Commands that investigate flows of money."""
