"""Reading files as people really save them, and writing files that are safe to open."""
