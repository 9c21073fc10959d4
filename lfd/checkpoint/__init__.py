"""Stores, the commit log and the encoding of state. Knows nothing of learning."""
