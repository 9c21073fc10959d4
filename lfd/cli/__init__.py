"""One file per command: each parses, calls the library and prints."""
