"""Blame: finding the smallest set of changes that still causes each harm. docs/fix-harm.md gives the method."""
