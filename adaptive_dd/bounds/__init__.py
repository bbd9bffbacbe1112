"""The theorem as printed, the sharp bound, and the reasons to distrust it."""
