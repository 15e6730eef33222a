"""Figures about decisions, each with its uncertainty, as plain data."""
