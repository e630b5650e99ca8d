"""The checks behind `memtrial.lint`. Each is a pure function of a suite and its memories."""
