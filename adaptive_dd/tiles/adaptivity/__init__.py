"""The adaptive loop (solve, estimate, mark, refine), and time stepping by windows."""
