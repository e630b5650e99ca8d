"""From graded runs to verdicts and a gate. Pure functions over plain data; docs/verdicts.md gives the method."""
