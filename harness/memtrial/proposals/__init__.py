"""From a cause to an edit that a person can ship: candidates, the choice among them, and a patch."""
