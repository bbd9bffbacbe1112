"""Levenberg-Marquardt, Adam and L-BFGS, with their linear algebra."""
