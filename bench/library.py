"""The whole `cohortaudit.audit(..., threads=1)` call, with its table of attributions built."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import cohortaudit
from app import lending
from bench import baselines
from bench.measuring import at_most, best, best_of_each, faster, line, seconds
from bench.workloads import BINNED, WINDOWS, codes, compas_sized, synthetic
from cohortaudit.tables.options import ReadOptions
from cohortaudit.tables.reader import read_path


def audit_seconds(frame, spec, repeats=3):
    return best(lambda: cohortaudit.audit(frame, spec, threads=1).attributions(), repeats)


def compas():
    frame, spec = compas_sized()
    baseline = baselines.per_row(codes(frame, spec), frame.p.to_numpy(float))
    faster("COMPAS-sized, one response", audit_seconds(frame, spec, 30), baseline, "per-row", 300)
    resampled = best(lambda: cohortaudit.audit(frame, spec, threads=1).bootstrap(1000).intervals(), 10)
    faster("The same with 1,000 replicates", resampled, 1000 * baseline, "per-row 1,000 times", 30_000)


# Linux's peak resident size of a fresh process. getrusage would include its parent's.
_PEAK = """
import re, sys, cohortaudit
from bench.workloads import BINNED, synthetic
cohortaudit.audit(*synthetic(int(sys.argv[1]), 10, BINNED), threads=1).attributions()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def tall():
    frame, spec = synthetic(1_000_000, 10, BINNED)
    ours = audit_seconds(frame, spec)
    faster(
        "Tall: 1,000,000 x 10, exact",
        ours,
        baselines.group_by(codes(frame, spec), frame.p.to_numpy(float)),
        "group-by",
        50,
    )
    peak, smaller = (
        int(subprocess.check_output([sys.executable, "-c", _PEAK, str(rows)])) * 1024 / 1e9
        for rows in (10**6, 10**5)
    )
    line("Tall: peak memory of the process", f"{peak:.2f} GB", "", "", "under 2 GB", peak < 2)
    at_most(
        "Tall: ten times the rows, time",
        ours,
        audit_seconds(*synthetic(100_000, 10, BINNED)),
        "100,000 rows",
        12,
    )
    at_most("Tall: ten times the rows, memory", peak, smaller, "100,000 rows", 12, "{:.2f} GB".format)


def deep():
    frame, spec = synthetic(50_000, 14, BINNED)
    faster(
        "Deep: 50,000 x 14, exact",
        audit_seconds(frame, spec),
        baselines.group_by(codes(frame, spec), frame.p.to_numpy(float)),
        "group-by",
        20,
    )


def windows():
    frame, spec = synthetic(50_000, 10, WINDOWS)
    baseline = baselines.numpy_masks(
        frame.drop(columns="p").to_numpy().T.copy(), frame.p.to_numpy(float), WINDOWS["fraction"]
    )
    faster("Windows: 50,000 x 10, exact", audit_seconds(frame, spec), baseline, "numpy masks", 40)


def wide():
    frame, spec = synthetic(20_000, 50, BINNED)
    spec["method"] = {"kind": "sampled", "permutations": 1000}
    baseline = baselines.numpy_refinement(codes(frame, spec), frame.p.to_numpy(float), 1000)
    faster("Wide: 20,000 x 50, 1,000 orders", audit_seconds(frame, spec), baseline, "numpy refinement", 8)


def reading():
    """Reading includes the checksum and typing every column. An upload also counts distinct values."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"

        def read():
            return read_path(path, ReadOptions(), cohortaudit.Limits())

        for name, frame in (
            ("Tall", synthetic(1_000_000, 10, BINNED)[0]),
            ("lending", lending.applications(1_000_000)),
        ):
            frame.to_csv(path, index=False)
            os.sync()
            ours, profiled, theirs = best_of_each(
                [read, lambda: read().profile(), lambda: pd.read_csv(path)], 8
            )
            at_most(f"Reading a million-row CSV: {name}", ours, theirs, "`pandas.read_csv`", 2)
            line(
                "The same, and counting distinct values",
                seconds(profiled),
                "",
                f"{profiled / theirs:.2f}x as much",
                "",
                True,
            )
