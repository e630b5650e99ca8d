"""A namespace, the texts that it holds, and its log of changes."""
