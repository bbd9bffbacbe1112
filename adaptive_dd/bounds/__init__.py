"""Theorems 3.2 and 3.3 as printed, and the figures that are stored for a fit."""
