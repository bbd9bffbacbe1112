"""Block Cholesky factors and Krylov methods. Every iteration returns its status."""
