"""Reports. Each is a pure function of one stored trial."""
