"""The built-in types of agent. pyproject.toml registers each one."""
