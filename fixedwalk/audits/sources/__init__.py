"""Where values come from: arrays, callables, files and pipes, each read once and in pieces."""
