"""A partition: a tree of cuts that labels points, samples interfaces and goes to and from JSON."""
