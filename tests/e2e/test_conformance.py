"""Every case in tests/cases gives its expected rows: at several parallelisms and batch sizes, with an actor for
each key, and with its state saved and restored after every few rows."""
import json
import re
import shutil
import tomllib
import unittest

from conformance import CASES, case_jobs, fault
from harness import WEIR, WeirTest, csv_rows

ROWS_BETWEEN_RESTARTS = 4


def restarting_test(job):
    """The case as a [[test]] table."""
    steps = tomllib.loads(job.read_text())
    text = "[[test]]\n"
    for name, source in steps["source"].items():
        files = sorted(job.parent.glob(source["path"]))
        for file in files:
            header, *lines = file.read_text().splitlines(keepends=True)
            partition = f'partition = "{file.name}"\n' if len(files) > 1 else ""
            for first in range(0, len(lines), ROWS_BETWEEN_RESTARTS):
                rows = json.dumps(header + "".join(lines[first:first + ROWS_BETWEEN_RESTARTS]))
                text += f"[[test.step]]\n{partition}input.{name} = {rows}\nrestart = true\n"
    sink = next(name for name, sink in steps["sink"].items() if sink["type"] == "stdout")
    expected = "".join("[" + ", ".join(json.dumps(cell) if cell else "{}" for cell in row) + "],\n"
                       for row in csv_rows((job.parent / "expected.csv").read_text())[1:])
    ordered = json.dumps("order is part" in job.read_text())
    return text + f"[[test.step]]\nend = true\nordered = {ordered}\nexpect.{sink} = [\n{expected}]\n"


class Conformance(WeirTest):
    def check_each(self, check):
        jobs = case_jobs(shutil.copytree(CASES, self.dir / "cases"))
        self.assertTrue(jobs)
        for job in jobs:
            with self.subTest(job.parent.name):
                check(job)

    def test_every_case(self):
        self.check_each(lambda job: self.assertIsNone(fault(WEIR, job, env=self.environment())))

    def test_every_case_with_an_actor_for_each_key(self):
        def check(job):
            job.write_text(re.sub(r"(?m)^\[(window|dedup)\..*", r'\g<0>\nparallelism = "per-key"', job.read_text()))
            self.assertIsNone(fault(WEIR, job, shapes=[[], ["--batch-rows", "3"]], env=self.environment()))

        self.check_each(check)

    def test_every_case_with_a_restore_after_every_few_rows(self):
        def check(job):
            job.with_suffix(".test.toml").write_text(restarting_test(job))
            done = self.weir("test", job, expect=None)
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

        self.check_each(check)


if __name__ == "__main__":
    unittest.main()
