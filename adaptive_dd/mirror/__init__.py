"""The copy of the record in MLflow."""
