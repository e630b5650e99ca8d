"""Grading a reply against an answer key, field by field. Pure functions, and no model as judge."""
