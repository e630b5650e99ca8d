"""Memory systems: code that builds a memory from conversations, and searches it. Each runs in a process of its own."""
