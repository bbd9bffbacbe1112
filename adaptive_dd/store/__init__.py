"""The record of studies, and its copies in Optuna and MLflow."""
