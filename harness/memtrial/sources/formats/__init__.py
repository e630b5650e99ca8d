"""The built-in formats of memory. pyproject.toml registers each one."""
