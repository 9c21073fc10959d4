"""A trained policy in formats that load without lfd."""
