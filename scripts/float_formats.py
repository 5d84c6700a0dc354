"""Compare the named floating-point formats on whole paths, with a measure of your own."""

import fixedwalk as fw


def drift(dimension, format, rng):
    run = fw.couple(fw.BallWalk(fw.cube(dimension)), fw.Machine(format=format), steps=100, chains=1000, rng=rng)
    return {"whole_run_upper": run.whole_run_upper, "parted": run.parted_share, "status": run.status}


formats = ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16", "float32"]
result = fw.sweep(drift, {"dimension": [2, 8, 32], "format": formats})
print(result)
result.plot().savefig("float_formats.png")
