"""The circuit of the manual's worked example computes, under Icarus Verilog, what the example's hex file says."""

import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import fixedwalk as fw

PAGE = (Path(__file__).parents[2] / "docs" / "hardware.md").read_text("utf-8")


def blocks(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))


def count_wrong(source):
    Path("bench.v").write_text(source)
    subprocess.run(["iverilog", "-o", "bench", "bench.v"], check=True, timeout=60)
    printed = subprocess.run(["vvp", "bench"], check=True, capture_output=True, text=True, timeout=60).stdout
    # A warning about the file would spoil the match.
    return int(re.fullmatch(r"(\d+) of 2000 wrong\n", printed)[1])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
def test_the_circuit_matches_the_vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, circuit = {}, blocks("verilog")
    exec(blocks("python"), names)
    assert count_wrong(circuit) == 0

    ties_down = circuit.replace("(1 <<< (dropped - 1))", "(1 <<< (dropped - 1)) - 1")
    assert count_wrong(ties_down) > 0

    # From far out, the square and the slope saturate, at both ends.
    far = dataclasses.replace(names["chain"], start=[-4.5, 4.5])
    assert fw.trace(far, names["machine"], trials=1000, warmup=3, rng=0, dump="langevin.hex").overflows > 2000
    assert count_wrong(circuit) == 0
    wrapping = re.sub(r"stored = .*;", "stored = rounded;", circuit)
    assert count_wrong(wrapping) > 0
