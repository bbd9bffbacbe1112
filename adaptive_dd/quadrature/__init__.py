"""Rules on the places of a domain, whose cells follow the tiles of a solution."""
