"""What a solved window does to errors: how it amplifies residuals, and whether it is stable."""
