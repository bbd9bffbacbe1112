"""Waves, Riemann problems, characteristics and jump conditions."""
