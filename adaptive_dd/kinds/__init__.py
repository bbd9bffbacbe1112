"""The kinds of subnet. Each brings its trainer and its proposers, behind one interface."""
