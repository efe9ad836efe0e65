"""The `qareid` command: parses, calls, prints."""
