"""A trial: planning it, conducting it, storing it and reading it back."""
