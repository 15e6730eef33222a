"""Screening of on-chain transactions."""
