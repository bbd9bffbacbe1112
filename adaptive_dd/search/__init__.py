"""Proposals, their spaces for Optuna, one trial, the loop and confirmation."""
