"""Beliefs, what rests on them, and how they change. Functions that write take a `Change`, and can share one."""
