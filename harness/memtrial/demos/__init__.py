"""What the demos need besides memtrial itself."""
