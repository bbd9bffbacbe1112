"""Shapes, cuts, the domain, and points on their surfaces."""
