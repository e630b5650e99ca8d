"""A fresh copy of a project for each run of a coding agent, and what the agent did to it."""
