"""Compare normal samplers by the error of one step, as the arithmetic widens. A flawed one levels off."""

import fixedwalk as fw

grid = {
    "bits": range(8, 29, 4),
    "normal": ["inverse-cdf", "box-muller", "rounded", "sum:12", "table:10", "clipped:3"],
    "dimension": 16,
    "trials": 20_000,
}
result = fw.sweep(fw.trace, grid)
print(result)
result.plot().savefig("samplers.png")
