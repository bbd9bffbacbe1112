"""The `adaptive-dd` command. It imports nothing heavy until a command runs."""
