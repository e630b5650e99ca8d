"""The engine behind other libraries' interfaces. Each module needs its library."""
