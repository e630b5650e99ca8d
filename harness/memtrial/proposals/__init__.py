"""From a cause to an edit that a person can ship: candidates, the choice among them, a patch, and the review."""
