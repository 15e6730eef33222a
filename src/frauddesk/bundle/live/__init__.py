"""Deciding on one transaction at a time."""
