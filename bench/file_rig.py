"""What the file benchmarks share: cached inputs, timed runs of weir and DuckDB, checksums and Markdown tables."""
import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workloads import ORDERS, SQL_COLUMNS

HERE = Path(__file__).resolve().parent
try:
    import duckdb
except ImportError:
    python = subprocess.check_output([HERE / "peers"], text=True).strip() + "/bin/python"
    os.execv(python, [python, *sys.argv])

CORES = sorted(os.sched_getaffinity(0))
ON_TIME = 'event_time = "ts"\nwatermark_delay = "5s"'
# DuckDB takes microseconds to read each number of 128 bits, so results are compared as 64.
COMPARED_AS = {"TIMESTAMP": "TIMESTAMPTZ", "HUGEINT": "BIGINT"}
duckdb.execute("SET TimeZone='UTC'; SET enable_progress_bar=false")


@dataclass
class Input:
    """A file made by a query over the yardstick's orders."""
    name: str
    query: str = "FROM orders"
    columns: dict[str, str] = field(default_factory=lambda: dict(SQL_COLUMNS))  # as DuckDB reads them
    weir: list[str] | None = None  # where weir spells them differently
    read_options: str = ""  # DuckDB's
    write_options: str = ""  # DuckDB's
    keys: str = ""  # more of weir's source
    rows: int | None = None  # of `orders`; default: the benchmark's
    files: int = 1  # with more, the path is a glob

    def source(self, path: Path | None, keys: str = ON_TIME) -> str:
        """The step `orders`, which reads standard input if there is no path."""
        columns = self.weir or [f"{name} {kind}" for name, kind in self.columns.items()]
        origin = f'type = "file"\npath = "{path}"' if path else 'type = "stdin"'
        return f"[source.orders]\n{origin}\ncolumns = {columns}\n{self.keys}\n{keys}\n"

    def scan(self, path: Path | str) -> str:
        if ".json" in self.name:
            options = self.read_options or ", format='newline_delimited'"
            return f"read_json('{path}', columns={self.columns}{options})"
        return f"read_csv('{path}', header=true, auto_detect=false, escape='\"', columns={self.columns}{self.read_options})"


PLAIN = Input("orders.csv")


@dataclass(order=True)
class Cost:
    seconds: float
    peak_bytes: int

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", f"{self.peak_bytes / 2**20:.0f}"]


def duckdb_script(sql: str, data: Input, path: Path | str, out: Path, options: str = "FORMAT csv", ordered: bool = False) -> str:
    """Writes the result of a query over `orders` to a file. With `ordered`, DuckDB sees the rows in the file's order."""
    return (f"SET preserve_insertion_order={ordered}; "
            f"COPY (WITH orders AS NOT MATERIALIZED (FROM {data.scan(path)}) FROM ({sql})) TO '{out}' ({options})")


def query(sql: str) -> list[tuple[Any, ...]]:
    return list(duckdb.execute(sql).fetchall())


def text_cells(path: Path) -> str:
    """A result file as a relation of strings."""
    if ".json" in path.suffixes:
        return f"read_json('{path}', format='newline_delimited')"
    return f"read_csv('{path}', header=true, all_varchar=true, delim=',', quote='\"', escape='\"')"


def checksum(relation: str, types: dict[str, str]) -> tuple[Any, ...]:
    """The row count, the sum of the rows' hashes, and the sum of each float column, whose last digits may differ."""
    exact = [f'"{name}"::{COMPARED_AS.get(kind, kind.replace("DECIMAL(38", "DECIMAL(18"))}' for name, kind in types.items() if kind != "DOUBLE"]
    floats = "".join(f', fsum("{name}"::DOUBLE)' for name, kind in types.items() if kind == "DOUBLE")
    return query(f"SELECT count(*), sum(hash({', '.join(exact)})){floats} FROM {relation}")[0]


def types_of(sql: str) -> dict[str, str]:
    return {column[0]: column[1] for column in query(f"DESCRIBE {sql}")}


def text_checksum(path: Path) -> tuple[Any, ...]:
    """For comparing two of weir's own outputs, in any row order."""
    return checksum(text_cells(path), types_of(f"FROM {text_cells(path)}"))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


class Bench:
    """One benchmark program: its command line, its work folder, and the faults that it has found."""

    def __init__(self, description: str | None, names: Iterable[str], rows: int, runs: int,
                 options: Sequence[argparse.ArgumentParser] = ()) -> None:
        known = list(names)
        parser = argparse.ArgumentParser(description=description, parents=options)
        parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(known)}")
        parser.add_argument("--weir", default=str(HERE.parent / "build/weir"), help="the weir executable")
        parser.add_argument("--rows", type=int, default=rows)
        parser.add_argument("--runs", type=int, default=runs, help="of each timing")
        self.args = args = parser.parse_args()
        if unknown := set(args.names) - set(known):
            parser.error(f"unknown names: {', '.join(unknown)}")
        self.names: list[str] = args.names
        self.weir: str = os.path.abspath(shutil.which(args.weir) or args.weir)
        self.rows: int = args.rows
        self.runs: int = args.runs
        self.work = Path(tempfile.gettempdir()) / f"weir-workloads-{self.rows}"
        self.work.mkdir(exist_ok=True)
        self.faults: list[str] = []

    def file(self, data: Input) -> Path:
        """Makes the input, unless an earlier run has."""
        path = self.work / data.name
        if not path.exists():
            unfinished = path.with_name(f"new-{path.name}")
            rows = data.rows or self.rows
            query(f"CREATE OR REPLACE TEMP TABLE made AS WITH orders AS ({ORDERS.format(rows=rows)}) {data.query}")
            if data.files > 1:
                unfinished.mkdir(exist_ok=True)
            for index in range(data.files):
                target = unfinished / f"{index:05}-{path.name}" if data.files > 1 else unfinished
                share = f"rowid >= {rows * index // data.files} AND rowid < {rows * (index + 1) // data.files}"
                query(f"COPY (FROM made WHERE {share}) TO '{target}' {data.write_options and f'({data.write_options})'}")
            query("DROP TABLE made")
            unfinished.rename(path)
        return path / f"*-{path.name}" if data.files > 1 else path

    def job(self, name: str, steps: str, settings: str = "", zone: str = "UTC", output: str = "csv") -> tuple[Path, Path]:
        """Writes a job that sends `result` to a file. `output` is its extension. Returns the job file and that file."""
        job, out = self.work / f"{name}.toml", self.work / f"weir.{output}"
        form = output.partition(".")[0]
        job.write_text(f'[job]\ntime_zone = "{zone}"\n{settings}\n{steps}\n'
                       f'[sink.out]\ninput = "result"\ntype = "file"\npath = "{out}"\nformat = "{form}"\n')
        return job, out

    def measure(self, command: Sequence[object], piped: Path | None = None) -> tuple[Cost, str]:
        """Runs a command, perhaps with a file piped to it. Returns its cost and its standard output."""
        peak = self.work / "peak"
        start = time.perf_counter()
        with subprocess.Popen(["cat", piped or os.devnull], stdout=subprocess.PIPE) as feeder:
            said = subprocess.check_output(["time", "-f", "%M", "-o", peak, *map(str, command)], text=True, stdin=feeder.stdout)
        return Cost(time.perf_counter() - start, 1024 * int(peak.read_text())), said

    def remove_output(self, engine: str) -> None:
        """Freeing the last run's output is no part of the next."""
        for old in self.work.glob(f"{engine}.*"):
            old.unlink()

    def run_weir_once(self, job: Path, *flags: str, cores: Sequence[int] = CORES, piped: Path | None = None) -> Cost:
        self.remove_output("weir")
        pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores != CORES else []
        return self.measure([*pinned, self.weir, "run", "--quiet", "--fresh", *flags, job], piped)[0]

    def run_duckdb_once(self, script: str, piped: Path | None = None) -> Cost:
        """The time leaves out start-up. The memory includes Python's, about 50 MiB."""
        self.remove_output("duckdb")
        timer = "import duckdb, sys, time; c = duckdb.connect(); t = time.perf_counter(); c.execute(sys.argv[1]); print(time.perf_counter() - t)"
        cost, said = self.measure([sys.executable, "-c", timer, f"SET threads={len(CORES)}; SET enable_progress_bar=false; {script}"], piped)
        return Cost(float(said), cost.peak_bytes)

    def run_weir(self, job: Path, *flags: str, cores: Sequence[int] = CORES, piped: Path | None = None) -> Cost:
        """The fastest run."""
        return min(self.run_weir_once(job, *flags, cores=cores, piped=piped) for _ in range(self.runs))

    def run_duckdb(self, script: str, piped: Path | None = None) -> Cost:
        """The fastest run."""
        return min(self.run_duckdb_once(script, piped) for _ in range(self.runs))

    def expect(self, what: str, got: Sequence[Any], right: Sequence[Any]) -> None:
        """An empty result proves nothing, so a first figure of 0 is a fault too."""
        same = (math.isclose(a, b, rel_tol=1e-9) if isinstance(a, float) and isinstance(b, float) else a == b for a, b in zip(got, right))
        if len(got) != len(right) or not all(same) or not right[0]:
            self.faults.append(f"{what}: got {got}, expected {right}")

    def run_parts(self, parts: dict[str, Callable[["Bench"], None]]) -> None:
        for name, part in parts.items():
            if not self.names or name in self.names:
                part(self)
        self.finish()

    def finish(self) -> None:
        print("\n" + ("\n".join(self.faults) or "all results agree"))
        sys.exit(bool(self.faults))
