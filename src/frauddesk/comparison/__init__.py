"""Runs alternatives on the same evidence, and chooses one before the test period is scored."""
