"""Layers, distributions and Adam: pure functions over parameter trees."""
