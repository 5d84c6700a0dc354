"""The front end for steps written in NumPy: it calls a step on arrays that write down what is done to them."""
