"""The tables, observations and reference that a problem reads from data files."""
