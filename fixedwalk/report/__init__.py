"""Tables and plots. Each kind of result has a module with `page` and `plot`."""
