"""Getting cases from a log, a ticket API or recorded decisions."""
