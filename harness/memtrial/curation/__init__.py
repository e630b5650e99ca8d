"""Getting from logs and tickets to cases and a reviewed answer key."""
