"""What is proved of the ball walk on a machine, and its exact kernel."""
