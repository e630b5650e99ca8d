"""Tools that a model can call to inspect a memory."""
