"""Tables, plots and progress bars. Each kind of result has a module with `page` and `plot`."""
