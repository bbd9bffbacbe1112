"""Newton's method on one window of tiles."""
