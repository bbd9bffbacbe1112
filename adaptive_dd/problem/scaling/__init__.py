"""The sizes of the fields, the equations and the conditions."""
