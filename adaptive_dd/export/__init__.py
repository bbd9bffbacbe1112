"""The bundle, other tools' formats, and the report."""
