"""The subnets, and the derivatives that they carry."""
