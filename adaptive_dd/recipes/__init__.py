"""Training as the user will: small subnets, Adam or L-BFGS, and a recipe for the rest."""
