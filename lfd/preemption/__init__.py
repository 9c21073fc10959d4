"""Signals and cloud notices, all setting one flag."""
