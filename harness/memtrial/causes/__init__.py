"""Blame: finding the smallest set of changes that still causes each harm. docs/fix-harm.md gives the outline.

Only the most clearly harmed field is graded, so that the search follows one failure. Bisection stops when one change is
99.5% likely. Fresh pairs must then show that adding the cause harms (e >= 50), and that removing it helps (e >= 10).
The runs of a pair start in a random order, so a back end that fails in a pattern gets no sentence blamed.
"""
