"""The error equation: its solution, the error estimate and the sharp bound."""
