"""The gate on a real model's recorded answers. Run each from the root, as `python -m benchmarks.recorded.NAME`."""
