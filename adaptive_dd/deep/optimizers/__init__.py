"""Levenberg-Marquardt, Adam and L-BFGS."""
