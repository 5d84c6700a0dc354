"""Programs with jumps: a whole step, loops and all, as one segment that runs in one lane.

A front end that knows its step's control flow in advance calls a `builder.FlowBuilder`. Nothing is traced during a
run. What the tree of paths settles for each path, such as draws, words and events, is here counted as the step runs.
"""
