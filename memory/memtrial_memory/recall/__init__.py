"""Recall over beliefs, episodes and tasks: the database's indexes, ranked with recency and confidence."""
