"""Drafting, comparing and reviewing answer keys."""
