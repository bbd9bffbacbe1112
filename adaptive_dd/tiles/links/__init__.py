"""Integrals and fields at other places: the rows that join tiles which are no neighbours."""
