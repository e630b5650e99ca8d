"""Learning from free text, with a judge."""
