"""Fields that pass or fail a reply, rather than read a value from it. pyproject.toml registers each one."""
