"""The review app: pages and a JSON API over the Python API. It needs the serve extra."""
