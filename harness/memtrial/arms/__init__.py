"""The memory that each arm gives to each case."""
