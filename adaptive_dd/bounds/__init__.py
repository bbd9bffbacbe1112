"""Fit to scores: matrix norms, Theorems 3.2 and 3.3 as printed, and the sharp bound."""
