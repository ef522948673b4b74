"""The command line, exit statuses, and what a run says on standard error."""
import json
import os
import pty
import re
import select
import signal
import subprocess
import unittest

from harness import WEIR, WeirTest, csv_rows, wait_for

ORDERS = """id,ts,shop,amount
1,2024-05-01T10:00:10Z,north,5
2,2024-05-01T10:00:20Z,south,7
2,2024-05-01T10:00:20Z,south,7
3,2024-05-01T10:01:30Z,north,1
4,2024-05-01T10:00:40Z,north,100
"""
JOB = """
[source.orders]
type = "file"
path = "${FILE:-orders.csv}"
columns = ["id int", "ts timestamp", "shop string", "amount int"]
event_time = "ts"
watermark_delay = "${DELAY:-5s}"
on_error = "${BAD:-fail}"

[dedup.unique]
input = "orders"
key = ["id"]

[window.totals]
input = "unique"
type = "tumble"
size = "1m"
key = ["shop"]
aggregate = ["sum(amount) AS total"]

[sink.out]
input = "totals"
type = "stdout"
format = "csv"
"""
ENDLESS = """
[source.rows]
type = "generator"
rows = 1_000_000_000
rate = 1000
columns = ["id int"]

[sink.out]
input = "rows"
type = "file"
path = "out.csv"
"""


class OrdersTest(WeirTest):
    def setUp(self):
        super().setUp()
        self.write("orders.csv", ORDERS)
        self.job(JOB)


class Usage(OrdersTest):
    def test_help_and_version_go_to_standard_output(self):
        self.assertRegex(self.weir("--version").stdout, r"^weir \d+\.\d+\.\d+\n$")
        self.assertIn("reload", self.weir("--help").stdout)
        self.assertIn("--batch-rows", self.weir("run", "--help").stdout)

    def test_mistakes_exit_2_and_say_what_to_do(self):
        for words, said in [
            ([], "Usage"),
            (["rnu", "job.toml"], "did you mean 'run'"),
            (["job.toml"], "weir run job.toml"),
            (["run"], "JOB"),
            (["run", "job.toml", "other.toml"], "other.toml"),
            (["run", "--paralelism", "2", "job.toml"], "did you mean '--parallelism'"),
            (["run", "--parallelism", "0", "job.toml"], "from 1 to"),
            (["run", "--batch-rows", "many", "job.toml"], "'many'"),
            (["run", "--set", "DELAY", "job.toml"], "NAME=VALUE"),
            (["run", "--log-format", "xml", "job.toml"], "plain, json"),
            (["run", "--admin", "nowhere", "job.toml"], "HOST:PORT"),
            (["run", "--admin-host", "example", "job.toml"], "needs --admin"),
            (["run", "missing.toml"], "missing.toml"),
            (["run", "--print", "total", "job.toml"], "totals"),
        ]:
            with self.subTest(words):
                done = self.weir(*words, expect=2)
                self.assertIn(said, done.stderr)
                self.assertEqual(done.stdout, "")

    def test_a_job_is_checked_with_the_nodes_that_it_will_be_given(self):
        self.job(JOB.replace("[window.totals]", '[window.totals]\nnodes = "a"'), "placed.toml")
        self.assertIn("--node a=", self.weir("check", "placed.toml", expect=2).stderr)
        self.weir("check", "--node", "a=127.0.0.1:7001", "placed.toml")

    def test_a_bad_job_exits_2_and_a_bad_row_1(self):
        self.job(JOB.replace("sum(amount)", "sum(amont)"), "bad.toml")
        for command in ("run", "check", "graph", "test"):
            self.assertRegex(self.weir(command, "bad.toml", expect=2).stderr, r"bad\.toml:18:\d+")
        self.write("orders.csv", ORDERS + "5,soon,north,1\n")
        self.assertIn("orders.csv:7", self.weir("run", "job.toml", expect=1).stderr)

    def test_set_beats_the_environment_and_may_stand_anywhere(self):
        self.write("a=b, c.csv", ORDERS)
        done = self.weir("run", "--set", "DELAY=1h", "job.toml", "--set=FILE=a=b, c.csv", env={"FILE": "none.csv"})
        self.assertIn(",north,105\n", done.stdout)

    def test_check_graph_and_schema_read_no_input(self):
        (self.dir / "orders.csv").unlink()
        self.assertIn("total", self.weir("check", "job.toml").stdout)
        self.assertRegex(self.weir("graph", "job.toml").stdout, r"^(flowchart|graph)")
        self.assertRegex(self.weir("graph", "--format", "dot", "job.toml").stdout, r"^digraph")
        self.assertIn("window", json.loads(self.weir("schema").stdout)["properties"])

    def test_init_gives_a_job_that_runs(self):
        self.write("first.toml", self.weir("init", "orders.csv").stdout)
        self.assertIn("5 rows in", self.weir("run", "first.toml").stderr)

    def test_print_shows_a_step_in_place_of_the_sinks(self):
        rows = csv_rows(self.weir("run", "--print", "unique", "job.toml").stdout)
        self.assertEqual([row[0] for row in rows], ["id", "1", "2", "3", "4"])


class Summary(OrdersTest):
    def test_counts_go_to_standard_error(self):
        done = self.weir("run", "job.toml")
        self.assertEqual(len(csv_rows(done.stdout)), 4)
        self.assertIn("5 rows in, 3 out, 1 late, 0 skipped, 1 duplicate", done.stderr)

    def test_the_suggested_delay_keeps_the_late_rows_and_a_shorter_one_does_not(self):
        delay = re.search(r'watermark_delay = "(\d+)s" in \[source.orders\]', self.weir("run", "job.toml").stderr)
        self.assertIn(" 0 late", self.weir("run", "--set", f"DELAY={delay[1]}s", "job.toml").stderr)
        self.assertIn(" 1 late", self.weir("run", "--set", f"DELAY={int(delay[1]) - 1}s", "job.toml").stderr)

    def test_quiet_leaves_only_lost_rows(self):
        self.assertEqual(self.weir("run", "--quiet", "--set", "DELAY=1h", "job.toml").stderr, "")
        self.write("orders.csv", ORDERS + "5,soon,north,1\n")
        lines = self.weir("run", "--quiet", "--set", "BAD=skip", "job.toml").stderr.splitlines()
        self.assertEqual(len(lines), 2, lines)
        self.assertIn("1 bad row skipped", lines[0])
        self.assertIn("1 late row", lines[1])

    def test_a_key_that_is_always_null_is_named(self):
        self.write("orders.csv", re.sub(r"(?m)^\d,", ",", ORDERS))
        self.assertIn("unique: the key was NULL in all 5 rows", self.weir("run", "job.toml").stderr)

    def test_json_logs_are_json_on_every_line(self):
        self.write("orders.csv", ORDERS + '5,"\x1b[2J""",north,1\n' * 500)
        done = self.weir("run", "--log-format", "json", "--set", "BAD=skip", "job.toml")
        lines = [json.loads(line) for line in done.stderr.splitlines()]
        self.assertLess(len(lines), 12)
        self.assertEqual((lines[-1]["rows_in"], lines[-1]["skipped_rows"]), (505, 500))
        self.assertNotIn("\x1b", self.weir("run", "--set", "BAD=skip", "job.toml").stderr)
        refused = self.weir("run", "--log-format", "json", "--set", "DELAY=soon", "job.toml", expect=2)
        self.assertEqual(json.loads(refused.stderr)["level"], "error")


class Process(WeirTest):
    def test_a_signal_fails_a_bounded_job_and_leaves_its_output(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            self.write("out.csv", "yesterday\n")
            running = self.start(self.job(ENDLESS))
            running.wait_for_rows("out", 1)
            running.signal(number)
            running.wait(expect=1)
            self.assertEqual(self.read("out.csv"), "yesterday\n")
            self.assertEqual(sorted(path.name for path in self.dir.iterdir()), ["job.toml", "out.csv"])

    def test_a_closed_pipe_ends_the_job_quietly(self):
        job = self.job(ENDLESS.replace('"file"', '"stdout"').replace('path = "out.csv"', ""))
        running = self.start(job, "--quiet", stdout=subprocess.PIPE)
        self.assertEqual(running.process.stdout.readline(), b"id\n")
        running.process.stdout.close()
        running.wait()
        self.assertEqual(running.stderr(), "")

    def test_a_terminal_gets_a_progress_line_that_is_wiped_at_the_end(self):
        self.job(ENDLESS)
        terminal, own_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        running = self.spawn("setsid", "--ctty", WEIR, "run", "job.toml", stdin=own_end, stderr=own_end)
        self.addCleanup(os.close, own_end)
        shown = bytearray()

        def showing(pattern):
            while select.select([terminal], [], [], 0)[0]:
                shown.extend(os.read(terminal, 4096))
            return re.search(pattern, shown)

        wait_for(lambda: showing(rb"0% +[\d.k]+ rows/s"), "a progress line")
        os.write(terminal, b"\x03")
        running.wait(expect=1)
        wait_for(lambda: showing(rb"(\x1b\[K|\n)job: \d+ rows in"), "the summary on a clean line")


if __name__ == "__main__":
    unittest.main()
