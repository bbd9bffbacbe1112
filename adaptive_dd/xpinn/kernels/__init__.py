"""A subnet's derivatives, from a fused CPU kernel or from plain torch."""
