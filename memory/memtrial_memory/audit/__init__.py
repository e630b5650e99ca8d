"""The record: reading it, checking it, erasing from it and moving it."""
