"""Eigenvalues and their modes on tiles."""
