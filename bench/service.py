"""The service as real processes, on both databases."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import cohortaudit
from bench.measuring import at_most, best_of_each, faster, line, seconds
from bench.workloads import BINNED, WINDOWS, synthetic
from tests.support.stack import Stack

DATABASES = {"embedded": "SQLite", "distributed": "Postgres"}


def finished(stack, job):
    found = stack.ended(job, 600)
    assert found["status"] == "succeeded", found
    return found


def workers():
    """From the job's creation to its end, by the database's clock."""
    frame, spec = synthetic(50_000, 10, WINDOWS)
    times = []
    for count in (1, 2):
        with Stack("distributed", workers=count) as stack:
            dataset_id, runs = stack.upload(frame), []
            for _ in range(6):
                job = stack.submit(dataset_id, spec)
                while stack.job(job)["status"] != "succeeded":
                    time.sleep(1)
                job = stack.job(job)
                runs.append(
                    (pd.Timestamp(job["finished_at"]) - pd.Timestamp(job["created_at"])).total_seconds()
                )
            times.append(min(runs[1:]))
    faster("Windows on two workers (Postgres, Redis)", times[1], times[0], "one worker", 1.7)


def http():
    frame, spec = synthetic(1_000_000, 10, BINNED)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tall.csv"
        frame.to_csv(path, index=False)
        os.sync()
        for kind, database in DATABASES.items():
            with Stack(kind) as stack:
                tall = _through_http(stack, path, frame, spec, database)
                _row_fetches(
                    stack,
                    tall,
                    finished(stack, stack.submit(stack.upload(frame[:5000]), spec))["audit_id"],
                    database,
                )
                _exports(stack, tall, database)


def _through_http(stack, path, frame, spec, database):
    made = []

    def once():
        with path.open("rb") as file:
            dataset = stack.ok(stack.http.post("/v1/datasets", content=file), 201)
        made.append(finished(stack, stack.submit(dataset["id"], spec))["audit_id"])
        stack.get(f"/v1/audits/{made[-1]}/rows/1")

    ours, reading, computing = best_of_each(
        [once, lambda: pd.read_csv(path), lambda: cohortaudit.audit(frame, spec, threads=1).attributions()], 3
    )
    at_most(f"Tall through HTTP, {database}", ours, reading + computing, "pandas and the library", 4)
    return made[-1]


def _row_fetches(stack, tall, small, database):
    rng, times = np.random.default_rng(0), []
    for _ in range(300):
        for audit_id, rows in ((tall, 1_000_000), (small, 5000)):
            began = time.perf_counter()
            stack.get(f"/v1/audits/{audit_id}/rows/{rng.integers(rows) + 1}")
            times.append(time.perf_counter() - began)
    at_most(
        f"A row by id of 1,000,000, {database}",
        *np.median(np.reshape(times, (-1, 2)), axis=0),
        "of 5,000",
        1.5,
    )


def _exports(stack, tall, database):
    with tempfile.TemporaryDirectory() as folder:
        for name, read in (("rows.csv", pd.read_csv), ("rows.parquet", pd.read_parquet)):
            began = time.perf_counter()
            stack.client.open(tall).export_rows(Path(folder) / name)
            taken = time.perf_counter() - began
            line(
                f"Exporting 1,000,000 rows as {name}, {database}",
                seconds(taken),
                "",
                "",
                "all rows",
                len(read(Path(folder) / name)) == 10**6,
            )


def clients():
    """Fifty clients read rows without pause while a job of several minutes runs."""
    frame, spec = synthetic(50_000, 10, WINDOWS)
    for kind, database in DATABASES.items():
        with Stack(kind) as stack:
            audit_id = finished(stack, stack.submit(stack.upload(frame), spec))["audit_id"]
            large = stack.ok(stack.http.post(f"/v1/audits/{audit_id}/bootstraps", json={"rows": []}), 202)
            stack.reaches(large, "running")
            with ThreadPoolExecutor(50) as pool:
                runs = list(pool.map(_read_rows, [f"{stack.url}/v1/audits/{audit_id}/rows"] * 50, range(50)))
            assert stack.job(large)["status"] == "running"
            times, statuses = np.concatenate(runs).T
            errors, (median, slow) = int((statuses != 200).sum()), np.percentile(times, [50, 99])
            measured = f"median {seconds(median)}, 99th percentile {seconds(slow)}"
            line(
                f"50 clients during a large job, {database}",
                measured,
                "",
                f"{errors} errors in {len(times):,}",
                "no errors",
                not errors,
            )


def _read_rows(url, seed):
    found = []
    with httpx.Client(timeout=60) as client:
        for row_id in np.random.default_rng(seed).integers(1, 50_001, 40):
            began = time.perf_counter()
            status = client.get(f"{url}/{row_id}").status_code
            found.append((time.perf_counter() - began, status))
    return found
