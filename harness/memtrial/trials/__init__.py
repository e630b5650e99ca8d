"""A trial: planning it, storing it and reading it back."""
