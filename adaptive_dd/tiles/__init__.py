"""Least squares on tiles: exact last layers, windows in time, and adaptive refinement."""
