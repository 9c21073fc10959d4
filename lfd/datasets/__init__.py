"""Recorded experience: one reader for each format, all giving the same `Episodes`."""
