"""Draw the bits that the cube needs against log n, for whole paths and for estimates. Run it again to resume."""

import fixedwalk as fw

dimensions = [2**k for k in range(1, 11)]
paths = fw.sweep(grid={"dimension": dimensions, "steps": "n^2", "epsilon": 0.01}, out="log_n.jsonl")
estimates = fw.sweep(
    fw.required_bits,
    {"dimension": dimensions, "goal": "estimates", "warmup": 100, "steps": 200, "brief": True},
    out="log_n_estimates.jsonl",
)
print(paths, estimates, sep="\n\n")

figure = paths.plot()
panel = figure.axes[0]
widths = [point["measured"] for point in estimates]
panel.plot(dimensions, widths, "s-", color="rebeccapurple", linewidth=2)
panel.annotate(
    "measured enough\nfor the estimates\nof a 200-step run",
    (1.01, widths[-1]),
    xycoords=("axes fraction", "data"),
    color="rebeccapurple",
    va="center",
    fontweight="bold",
)
figure.savefig("log_n.png")
