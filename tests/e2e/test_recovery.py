"""Checkpoints: kill -9 at any moment, and a state_dir that has come to harm.

WEIR_KILLS sets how many times the fault test kills its job.
"""
import os
import random
import resource
import shutil
import signal
import subprocess
import time
import unittest

from harness import DEADLINE, ROOT, WEIR, WeirTest
from orders import OUTPUTS, assert_same_outputs, orders_csv, orders_job, run_calmly

KILLS = int(os.environ.get("WEIR_KILLS", 25))
DURABLE = 'state_dir = "state"\ncheckpoint_interval = "5ms"'


class Kills(WeirTest):
    def test_the_output_equals_a_calm_runs(self):
        chance = random.Random(7)
        lines = run_calmly(self, KILLS * 1000).splitlines(keepends=True)
        self.write("orders.csv", lines[0])
        plain = orders_job("out", DURABLE, "follow = true")
        # Each edit moves state but changes no result.
        edits = [plain, plain.replace('key = ["id"]', 'key = ["id"]\nparallelism = 3'),
                 plain.replace('gap = "1m"', 'gap = "1m"\nparallelism = "per-key"'),
                 plain + '[sink.extra]\ninput = "online"\ntype = "discard"\n']
        job = self.job(plain)
        with open(self.dir / "orders.csv", "a") as orders:
            for kill in range(KILLS):
                shape = ["--parallelism", chance.randint(1, 5), "--batch-rows", chance.choice([50, 300, 5000])]
                running = self.start(job, *shape, wait=chance.random() < 0.8)
                for part in range(4):
                    first = 1 + kill * 1000 + part * 250
                    orders.write("".join(lines[first:first + 250]))
                    orders.flush()
                    if chance.random() < 0.3:
                        self.write("next.toml", chance.choice(edits)).rename(job)
                        if running.status():
                            running.signal(signal.SIGHUP)
                    # This pause is the test's input: it picks the moment of the kill.
                    time.sleep(chance.uniform(0, 0.012))
                self.assertIsNone(running.process.poll(), running.stderr())
                running.kill()
                self.assertNotIn("error", running.stderr())
        self.start(job).stop("--drain")
        assert_same_outputs(self, "out")

    def test_a_bounded_job_goes_on_where_it_was_and_ends_once(self):
        run_calmly(self, 60_000)
        job = self.job(orders_job("out", DURABLE))
        running = self.start(job, "--batch-rows", 3, wait=False)
        running.wait_for(lambda: len(self.read("out/unique.csv")) > 1000)
        running.kill()
        for _ in range(2):
            self.assertIn("resuming from checkpoint", self.weir("run", job).stderr)
            assert_same_outputs(self, "out")


class HarmedState(WeirTest):
    def setUp(self):
        super().setUp()
        self.write("orders.csv", orders_csv(120_000))  # Enough that a save is too large for the manifest.
        self.path = self.job(orders_job("out", 'state_dir = "state"', "follow = true").replace('ttl = "10m"', ""))
        running = self.start(self.path)
        running.wait_for_rows("orders", 120_000)
        running.stop()
        self.before = [self.read(f"out/{name}") for name in OUTPUTS]

    def assert_refused(self, *words):
        error = self.weir("run", self.path, expect=1).stderr
        for word in words:
            self.assertIn(word, error)
        self.assertEqual([self.read(f"out/{name}") for name in OUTPUTS], self.before)

    def test_damage_to_any_file_is_named_and_nothing_starts_afresh(self):
        chain = max(self.dir.glob("state/chain-*"), key=lambda path: path.stat().st_size)
        for path in (self.dir / "state/manifest", chain):
            whole = path.read_bytes()
            middle = len(whole) // 2
            path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:])
            self.assert_refused(str(path), "checksum", "--fresh")
            path.write_bytes(whole[:middle])
            self.assert_refused(str(path), "cut short")
            path.unlink()
            self.assert_refused(str(path), "missing")
            path.write_bytes(whole)
        self.start(self.path).stop()

    def test_a_newer_format_is_refused(self):
        manifest = (self.dir / "state/manifest").read_bytes()
        self.write("state/manifest", manifest[:8] + b"\x63" + manifest[9:])
        self.assert_refused("version 99")

    def test_a_second_run_is_kept_out(self):
        self.start(self.path)
        self.assert_refused("another run")

    def test_a_disk_that_takes_no_more_fails_the_job_and_keeps_the_checkpoint(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

        done = subprocess.run([WEIR, "run", self.path], env=self.environment(), preexec_fn=limit_files,
                              capture_output=True, text=True, timeout=DEADLINE)
        self.assertEqual(done.returncode, 1)
        self.assertIn("cannot write", done.stderr)
        self.assertEqual(self.start(self.path).wait_for_status(lambda s: s["last_checkpoint"])["phase"], "running")

    def test_old_chains_are_pruned(self):
        for parallelism in (3, 4, 1):
            self.start(self.path, "--parallelism", parallelism).stop()
        self.assertLessEqual(len(list(self.dir.glob("state/chain-*"))), 5)


class MemoryLimit(WeirTest):
    def test_it_names_the_step_that_grew_and_leaves_a_checkpoint_that_opens(self):
        job = self.job("""
            [job]
            state_dir = "state"
            memory_limit = "${LIMIT}"
            [source.made]
            type = "generator"
            rows = 1000000
            columns = ["id int"]
            [dedup.unique]
            input = "made"
            key = ["id"]
            [sink.out]
            input = "unique"
            type = "discard"
            """)
        error = self.weir("run", "--set", "LIMIT=2MiB", job, expect=1).stderr
        for words in ("memory_limit", "Step 'unique'", "a ttl"):
            self.assertIn(words, error)
        self.weir("run", "--set", "LIMIT=1GiB", job)


class StoredSample(WeirTest):
    """tests/state/format-1 was written by the first release, half-way through its input. It never changes."""

    def test_it_opens_and_gives_a_calm_runs_results(self):
        sample = ROOT / "tests/state/format-1"
        shutil.copytree(sample, self.dir, dirs_exist_ok=True)
        running = self.start(self.dir / "job.toml", "--parallelism", 3)
        self.assertIn("resuming", running.stderr())
        running.feed(self.read("second-half.csv"))
        running.process.stdin.close()
        running.wait()
        self.assertEqual(sorted(running.stdout().splitlines()), self.read("expected.json").splitlines())


if __name__ == "__main__":
    unittest.main()
