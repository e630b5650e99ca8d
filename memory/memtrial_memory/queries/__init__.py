"""Questions about a memory that change nothing: lists, explanations, graphs and health."""
