"""The checks behind `problem.wellposed`: counting conditions, and the type of the equations."""
