"""Problem and partition to a fit: networks, derivative jets, loss terms, optimizers, kernels."""
