"""Running a program on one side of one machine: the compiled interpreter, and the array carriers."""
