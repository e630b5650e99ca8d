"""Benchmarks of the memory engine. Run each from the repository's root, as `python -m benchmarks.engine.NAME`."""
