"""Loading a user's Python and running it under a deadline."""
