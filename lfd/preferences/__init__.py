"""Learning a reward from preferences: queries, labels, reward models, relabelling."""
