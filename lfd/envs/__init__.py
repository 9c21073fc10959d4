"""Environments: making them by name, stepping them in unit actions, and restoring them exactly."""
