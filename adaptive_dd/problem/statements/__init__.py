"""What a problem states: its equations, conditions, regions, outputs and unknowns."""
