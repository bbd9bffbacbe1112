"""The training of deep subnets: optimizers, causal order and shock fitting."""
