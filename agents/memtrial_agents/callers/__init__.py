"""Calling an agent, in this process or on a Dask cluster."""
