"""Settings, the one training loop, and everything that reads a stored run."""
