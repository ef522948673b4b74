#!/usr/bin/env python3
"""Runs each case's job.toml in several shapes and compares its standard output with expected.csv.

A job whose comments say "order is part" is compared in order. Arguments after -- go to `weir run`.
"""
import argparse
import csv
import io
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rows import difference, out_of_order

CASES = Path(__file__).resolve().parent.parent / "cases"
SHAPES = [
    [],
    ["--parallelism", "1"],
    ["--parallelism", "5", "--batch-rows", "7"],
    ["--parallelism", "2", "--batch-rows", "1"],
]
SECONDS = 120


def case_jobs(folder: Path = CASES, prefixes: Sequence[str] = ()) -> list[Path]:
    return [job for job in sorted(folder.glob("*/job.toml")) if job.parent.name.startswith(tuple(prefixes or [""]))]


def mismatch(job: Path, output: str) -> str | None:
    """How `output` differs from the case's expected rows, or None."""
    expected = list(csv.reader(io.StringIO((job.parent / "expected.csv").read_text())))
    actual = list(csv.reader(io.StringIO(output)))
    return difference(expected, actual, "order is part" in job.read_text()) or out_of_order(actual)


def fault(weir: str, job: Path, extra: Sequence[str] = (), shapes: Sequence[Sequence[str]] = SHAPES,
          env: Mapping[str, str] | None = None) -> str | None:
    """What is wrong with the first shape that fails, or None."""
    for shape in shapes:
        try:
            run = subprocess.run([weir, "run", *shape, *extra, str(job)], capture_output=True, text=True,
                                 timeout=SECONDS, env=env)
        except subprocess.TimeoutExpired:
            return f"{shape}: no end in {SECONDS} s"
        if run.returncode:
            return f"{shape}: exit {run.returncode}: {run.stderr.strip()[:300]}"
        if why := mismatch(job, run.stdout):
            return f"{shape}: {why}"
    return None


def main() -> bool:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir")
    parser.add_argument("prefixes", nargs="*", help="of case names; default: all")
    parser.add_argument("--cases", type=Path, default=CASES)
    options = parser.parse_args(words[:split])
    jobs = case_jobs(options.cases, options.prefixes)
    failed = 0
    for job in jobs:
        if why := fault(options.weir, job, words[split + 1:]):
            print(f"{job.parent.name}: {why}", flush=True)
            failed += 1
    print(f"{len(jobs) - failed} of {len(jobs)} cases agree")
    return failed > 0 or not jobs


if __name__ == "__main__":
    sys.exit(main())
