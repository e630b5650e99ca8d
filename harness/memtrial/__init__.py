"""Test a change to agent memory before it ships."""
