"""A live job with state to save and lose: it de-duplicates the ids of a file that the benchmark appends to."""
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from live_rig import PATIENCE, Job


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.01)


def append_ids(folder: Path, first: int, count: int) -> None:
    with open(folder / "ids.csv", "ab") as ids:
        subprocess.run(["seq", str(first), str(first + count - 1)], stdout=ids, check=True)


class IdJob(Job):
    """Its input, output and state are in `folder`, so a second one there resumes the first."""

    def __init__(self, weir: str, folder: Path, sink: str, tables: str = "") -> None:
        (folder / "ids.csv").touch()
        self.reported_epoch = 0
        super().__init__(weir, folder, f"""[job]\nstate_dir = "{folder}/state"\ncheckpoint_interval = "500ms"
[source.in]\ntype = "file"\npath = "{folder}/ids.csv"\nfollow = true\nheader = false\ncolumns = ["id int"]
[dedup.unique]\ninput = "in"\nkey = ["id"]\n[sink.out]\ninput = "unique"\n{sink}\n{tables}\n""")

    def __enter__(self) -> "IdJob":
        return self

    def command(self, *words: str) -> bytes:
        return subprocess.check_output([self.weir, *words, self.file], env=self.environment)

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.command("status", "--json")))

    def checkpoints_until_saved(self, rows: int) -> list[dict[str, Any]]:
        """The checkpoints since the last call, up to one that is sure to hold the first `rows` of this run."""
        self.wait_for("in", lambda _: True)
        seen: dict[int, dict[str, Any]] = {}
        epochs: list[int] = []  # at each look since the rows arrived

        def saved() -> bool:
            status = self.status()
            last = status["last_checkpoint"] or {"epoch": 0}
            seen[last["epoch"]] = last
            if next(step for step in status["steps"] if step["name"] == "unique")["rows_in"] >= rows:
                epochs.append(last["epoch"])
            time.sleep(0.05)
            return bool(epochs) and epochs[-1] > epochs[0] + 1

        wait_until(saved, "a checkpoint")
        fresh = [checkpoint for epoch, checkpoint in seen.items() if epoch > self.reported_epoch]
        self.reported_epoch = epochs[-1]
        return fresh
