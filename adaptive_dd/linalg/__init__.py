"""Block matrices, their Cholesky factors, and Krylov methods that return their status."""
