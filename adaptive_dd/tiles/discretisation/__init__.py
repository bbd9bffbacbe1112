"""From tiles to a least-squares system: points, bases, residuals and normal equations."""
