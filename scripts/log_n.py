"""Draw the bits that the cube needs against log n. Run it again to resume."""

import fixedwalk as fw

result = fw.sweep(grid={"dimension": [2**k for k in range(1, 11)], "steps": "n^2", "epsilon": 0.01}, out="log_n.jsonl")
print(result)
result.plot().savefig("log_n.png")
