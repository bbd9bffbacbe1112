"""Infer unknown constants and functions from observations, with the equation as a constraint."""
