"""The loop of a study, its confirmation and its verdict."""
