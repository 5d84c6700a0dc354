"""Compare the rounding modes: the bits that suffice with each, and the bits that do harm."""

import fixedwalk as fw

grid = {"rounding": fw.ROUNDING_MODES, "dimension": 8, "steps": 200, "epsilon": 0.02, "effort": 2e8, "brief": True}
result = fw.sweep(fw.required_bits, grid)
for point in result:
    print(f"{point['rounding']:13} {point['measured']} suffice; at {point['too_few']}, {point['witness.words']}")
result.to_csv("rounding_modes.csv")
