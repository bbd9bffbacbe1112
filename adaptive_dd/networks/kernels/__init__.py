"""The compiled loops that evaluate subnets, and their twins in torch."""
