"""One step of one chain as data: instructions, and the passes over them."""
