"""Users' files as text, tables and arrays."""
