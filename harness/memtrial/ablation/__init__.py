"""Finding what a memory can do without: which entries are needed, harmful, unneeded or untested."""
