"""The record of studies, and its copy in Optuna."""
