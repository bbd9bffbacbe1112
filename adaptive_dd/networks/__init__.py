"""Both kinds of subnet as functions, and the derivatives that they carry."""
