"""The stories that `memtrial demo` tells."""
