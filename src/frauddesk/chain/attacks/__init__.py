"""Finds re-entrancy, price manipulation and flash loans in a transaction's calls."""
