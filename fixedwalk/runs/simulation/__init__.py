"""Users' own chains on a simulated machine and on the reference."""
