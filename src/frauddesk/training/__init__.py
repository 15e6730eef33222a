"""Fitting and refitting, from what was known before a cutoff."""
