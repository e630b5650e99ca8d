"""One module for each `memtrial` command, exposing it as `command`. Only click is imported at the top."""
