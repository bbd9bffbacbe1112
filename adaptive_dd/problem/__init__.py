"""Text to `Problem`: expressions, conditions, geometry, scaling and reference files."""
