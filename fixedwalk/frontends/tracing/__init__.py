"""What the front ends share: arrays of cells, and the lines of a user's code."""
