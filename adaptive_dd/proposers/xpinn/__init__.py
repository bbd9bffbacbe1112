"""The search for a partition and its recipe, for the user's own XPINN."""
