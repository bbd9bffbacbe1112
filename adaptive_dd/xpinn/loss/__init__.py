"""The terms of the loss, and the points at which they are evaluated."""
