"""Text to SymPy expressions and back, and their values on arrays of points."""
