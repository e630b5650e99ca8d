"""Blame: finding the smallest set of changes that still causes each harm. docs/blame.md gives the method."""
