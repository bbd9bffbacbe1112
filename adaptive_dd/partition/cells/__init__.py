"""Tiles that follow the geometry: boxes in the parameters of a mesh of curved simplices."""
