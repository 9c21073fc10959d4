"""One file per algorithm: its settings, init, update and act."""
