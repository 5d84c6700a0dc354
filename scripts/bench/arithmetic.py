"""Time `quantize`, mul and div on 10^6 values, for each format and mode, against the fastest library that has both.

Each peer keeps its operands and results in its own array type, so it pays for no conversion. `quantize` starts
from float64 for all. Peers race on a sample, where they must agree with us on 99% of the values, and the winner is
then timed in full. Times are the least CPU time of several calls, on one thread.
"""

import functools
import operator
import time

import apytypes
import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pychop
from records import row, timed_row

import fixedwalk as fw

COUNT, SAMPLE, TARGET = 10**6, 20_000, 2.0
#: The target for one value.
ONE_VALUE_NS = 3000
FORMATS = ("Q8.8", "Q8.24", "float8_e4m3fn", "float8_e5m2", "bfloat16", "float16", "float32")
OPERATORS = {"quantize": lambda x: x, "mul": operator.mul, "div": operator.truediv}
#: Each mode's name in APyTypes, pychop and gfloat.
MODES = {
    "nearest-even": ("TIES_EVEN", 1, "TiesToEven"),
    "nearest-away": ("TIES_AWAY", 8, "TiesToAway"),
    "down": ("TO_NEG", 3, "TowardNegative"),
    "up": ("TO_POS", 2, "TowardPositive"),
    "toward-zero": ("TO_ZERO", 4, "TowardZero"),
    "odd": ("JAM_UNBIASED", 9, None),
    "stochastic": ("STOCH_WEIGHTED", 5, "StochasticFastest"),
}
GFLOAT_NAMES = {"float8_e4m3fn": "ocp_e4m3", "float8_e5m2": "ocp_e5m2", "float16": "binary16", "float32": "binary32"}


def in_apytypes(format, mode, name, operands):
    way = getattr(apytypes.QuantizationMode, MODES[mode][0])
    if isinstance(format, fw.FixedFormat):
        bits = {"int_bits": format.integer_bits, "frac_bits": format.fraction_bits}
        cast = operator.methodcaller("cast", **bits, quantization=way, overflow=apytypes.OverflowMode.SAT)
        make, wide = apytypes.APyFixedArray.from_float, {**bits, "frac_bits": 63 - format.integer_bits}
        native = "nearest-away"
    elif format.infinities:
        bits = {"exp_bits": format.exponent_bits, "man_bits": format.fraction_bits}
        cast = operator.methodcaller("cast", **bits, quantization=way)
        make, wide, native = apytypes.APyFloatArray.from_float, {"exp_bits": 11, "man_bits": 52}, "nearest-even"
    else:
        return None
    if name == "quantize":
        return (lambda: make(*operands, **bits)) if mode == native else (lambda: cast(make(*operands, **wide)))
    arrays = [make(x, **bits) for x in operands]
    if isinstance(format, fw.FixedFormat):
        return lambda: cast(OPERATORS[name](*arrays))

    def call():
        with apytypes.APyFloatQuantizationContext(way):
            return OPERATORS[name](*arrays)

    return call


def in_pychop(format, mode, name, operands):
    if isinstance(format, fw.FixedFormat):
        chop = pychop.Chopf(format.integer_bits, format.fraction_bits, rmode=MODES[mode][1])
    elif format.infinities:
        chop = pychop.Chop(format.exponent_bits, format.fraction_bits, rmode=MODES[mode][1], chunk_size=COUNT)
    else:
        return None
    return lambda: chop(OPERATORS[name](*operands))


def in_gfloat(format, mode, name, operands):
    if isinstance(format, fw.FixedFormat) or MODES[mode][2] is None:
        return None
    info = getattr(gfloat.formats, f"format_info_{GFLOAT_NAMES.get(format.name, format.name)}")
    way, rng = getattr(gfloat.RoundMode, MODES[mode][2]), np.random.default_rng(0)

    def call():
        draws = (rng.integers(2**16, size=len(operands[0])), 16) if mode == "stochastic" else ()
        return gfloat.round_ndarray(info, OPERATORS[name](*operands), way, False, *draws)

    return call


def in_ml_dtypes(format, mode, name, operands):
    if mode != "nearest-even" or not hasattr(ml_dtypes, format.name):
        return None
    dtype = getattr(ml_dtypes, format.name)
    if name == "quantize":
        return lambda: operands[0].astype(dtype)
    return functools.partial(OPERATORS[name], *(x.astype(dtype) for x in operands))


PEERS = {"APyTypes": in_apytypes, "pychop": in_pychop, "gfloat": in_gfloat, "ml_dtypes": in_ml_dtypes}


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def fastest_peer(format, mode, name, operands):
    sample = [x[:SAMPLE] for x in operands]
    ways = ("down", "up") if mode == "stochastic" else (mode,)
    answers = [getattr(fw.Arithmetic(format, rounding=way), name)(*sample) for way in ways]
    times = {}
    for peer, prepare in PEERS.items():
        if call := prepare(format, mode, name, sample):
            try:
                got = np.asarray(call()).astype(np.float64)
            except ValueError:  # The library lacks this mode for this kind of format.
                continue
            if np.mean(np.any([got == answer for answer in answers], axis=0)) >= 0.99:
                times[peer] = min(seconds(call) for _ in range(3))
    return min(times, key=times.get, default=None)


def measure():
    """Return one record for each format, mode and operation that some peer supports."""
    apytypes.reset_thread_pool(1)
    rng = np.random.default_rng(0)
    raw = rng.standard_normal(COUNT), rng.uniform(0.25, 4, COUNT) * rng.choice([-1, 1], COUNT)
    records = []
    for format in map(fw.parse_format, FORMATS):
        stored = [fw.quantize(x, format) for x in raw]
        for mode in MODES:
            for name in OPERATORS:
                operands = raw[:1] if name == "quantize" else stored
                if (peer := fastest_peer(format, mode, name, operands)) is None:
                    continue
                ours = functools.partial(getattr(fw.Arithmetic(format, rounding=mode, rng=0), name), *operands)
                theirs = PEERS[peer](format, mode, name, operands)
                ours_ns, peer_ns = np.min([(seconds(ours), seconds(theirs)) for _ in range(4)], axis=0) * 1e9 / COUNT
                work = f"{name}, {format}, {mode} (a value)"
                records.append(row(work, ours_ns, peer, peer_ns, TARGET, line=str(format)))
    return records


def one_value():
    """Return records for `quantize` on one Python float at a time, beside the scalar routines of two libraries."""
    values = np.random.default_rng(0).standard_normal(SAMPLE).tolist()
    binary16 = gfloat.formats.format_info_binary16
    loops = {
        "ours": lambda: [fw.quantize(x, "float16") for x in values],
        "gfloat": lambda: [gfloat.round_float(binary16, x) for x in values],
        "APyTypes": lambda: [float(apytypes.APyFloat.from_float(x, 5, 10)) for x in values],
    }
    assert loops["ours"]() == loops["gfloat"]() == loops["APyTypes"]()
    rounds = [[seconds(loop) for loop in loops.values()] for _ in range(10)]
    times = dict(zip(loops, (np.min(rounds, axis=0) * 1e9 / SAMPLE).tolist(), strict=True))
    ours_ns = times.pop("ours")
    work = "quantize, float16, one float (a call)"
    return [timed_row(work, ours_ns, ONE_VALUE_NS), *(row(work, ours_ns, *peer) for peer in times.items())]
