"""A problem file to a checked `Problem`: its conditions, scales and reference."""
