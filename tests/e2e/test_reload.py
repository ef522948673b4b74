"""Reloads lose and double nothing: with clients connected, with aggregates edited, and with a sink stuck."""
import json
import socket
import subprocess
import unittest

from harness import WeirTest, free_port
from orders import assert_same_outputs, orders_job, run_calmly

TCP_JOB = """
[job]
{job}
[source.in]
type = "tcp"
listen = {port}
columns = ["ts timestamp(epoch_s)", "shop string", "amount int"]
event_time = "ts"
watermark_delay = "0s"
[window.w]
input = "in"
type = "tumble"
size = "1m"
key = ["shop"]
aggregate = [{aggregates}]
[sink.out]
input = "w"
type = "stdout"
format = "json"
{more}
"""
MINUTE = 1_714_557_600


class Edits(WeirTest):
    settings = ""

    def setUp(self):
        super().setUp()
        self.port = free_port()
        self.running = self.start(self.edit())
        self.client = socket.create_connection(("127.0.0.1", self.port))
        self.addCleanup(self.client.close)
        self.sent = 0

    def edit(self, aggregates='"sum(amount) AS total", "count(*) AS n"', more="", job=""):
        return self.job(TCP_JOB.format(job=f"{self.settings}\n{job}", port=self.port, aggregates=aggregates, more=more))

    def send(self, second, amount):
        self.client.sendall(json.dumps({"ts": MINUTE + second, "shop": "a", "amount": amount}).encode() + b"\n")
        self.sent += 1
        self.running.wait_for_rows("w", self.sent)

    def results(self):
        self.running.stop("--drain")
        rows = [json.loads(line) for line in self.running.stdout().splitlines()]
        return [{name: value for name, value in row.items() if not name.startswith("window_")} for row in rows]

    def test_aggregates_keep_their_totals_and_a_new_one_is_null_in_open_windows(self):
        self.send(1, 5)
        self.weir("reload", self.edit('"max(amount) AS top", "sum(amount) AS renamed"', job="parallelism = 3"))
        self.send(2, 7)
        self.send(61, 2)
        self.assertEqual(self.results(), [{"shop": "a", "top": None, "renamed": 12}, {"shop": "a", "top": 2, "renamed": 2}])

    def test_a_source_or_sink_that_will_not_open_leaves_the_job_as_it_was(self):
        self.send(1, 5)
        taken = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(taken.close)
        sink = f'[sink.more]\ninput = "w"\ntype = "tcp"\nconnect = "127.0.0.1:{free_port()}"'
        self.assertIn("sink.more", self.weir("reload", self.edit(more=sink), expect=1).stderr)
        self.send(2, 7)
        # A source that is replaced is closed first, so this one fails after the cut.
        job = self.edit(job="parallelism = 3")
        job.write_text(job.read_text().replace(f"listen = {self.port}", f"listen = {taken.getsockname()[1]}"))
        self.assertIn("source.in", self.weir("reload", job, expect=1).stderr)
        self.client = socket.create_connection(("127.0.0.1", self.port))
        self.addCleanup(self.client.close)
        self.send(3, 1)
        self.assertEqual(self.results(), [{"shop": "a", "total": 13, "n": 3}])

    def test_a_source_that_moves_first_hands_over_what_it_has_taken(self):
        self.client.sendall((json.dumps({"ts": MINUTE, "shop": "a", "amount": 1}) + "\n").encode() * 500)
        self.running.wait_for_rows("in", 1)
        self.client.close()
        self.port = free_port()
        self.weir("reload", self.edit(), "--reset", "in")
        self.assertEqual(self.results(), [{"shop": "a", "total": 500, "n": 500}])


class Refusals(WeirTest):
    JOB = """
        [job]
        state_dir = "state"
        [source.{name}]
        {source}
        columns = ["id int"]
        [dedup.unique]
        input = "{name}"
        key = ["id"]
        [sink.out]
        input = "unique"
        type = "discard"
        """

    def edit(self, name, source):
        return self.job(self.JOB.format(name=name, source=source.replace(", ", "\n")))

    def test_a_renamed_file_source_would_be_read_twice(self):
        self.write("a.csv", "id\n1\n")
        source = 'type = "file", path = "a.csv", follow = true'
        self.start(self.edit("a", source))
        self.assertIn("renamed to 'b'", self.weir("reload", self.edit("b", source), expect=2).stderr)

    def test_a_half_written_file_is_not_published_for_a_new_time_zone(self):
        steps = ('[source.in]\ntype = "generator"\nrows = 1_000_000\nrate = 100\ncolumns = ["ts timestamp"]\n'
                 '[sink.out]\ninput = "in"\ntype = "file"\npath = "out.csv"')
        self.start(self.job(steps))
        self.assertIn("half a file", self.weir("reload", self.job('[job]\ntime_zone = "+08:00"\n' + steps), expect=2).stderr)
        self.assertFalse((self.dir / "out.csv").exists())

    def test_a_removed_sources_log_may_hold_rows(self):
        source = 'type = "tcp", listen = 0'
        self.start(self.edit("a", source)).stop()
        self.assertIn("--reset a", self.weir("run", self.edit("b", source), expect=2).stderr)
        self.start(self.edit("b", source), "--reset", "a").stop()
        self.assertEqual([path.name for path in self.dir.glob("state/steps/*")], ["b"])

    def test_a_step_whose_input_has_ended_takes_no_more(self):
        for name in "ab":
            self.write(f"{name}.csv", "id\n1\n")
        self.weir("run", self.edit("a", 'type = "file", path = "a.csv"'))
        job = self.edit("a", 'type = "file", path = "b.csv"')
        self.assertIn("--reset unique", self.weir("run", job, "--reset", "a", expect=1).stderr)
        self.assertIn("1 out", self.weir("run", job, "--reset", "a", "--reset", "unique").stderr)


class EditsWithoutCheckpoints(Edits):
    settings = "state_dir = false"


class UnderLoad(WeirTest):
    def test_many_reloads_change_no_result(self):
        lines = run_calmly(self, 40_000).splitlines(keepends=True)
        for name, settings in {"kept": 'state_dir = "state"', "unkept": "state_dir = false"}.items():
            self.write("orders.csv", lines[0])
            running = self.start(self.job(orders_job(name, settings, "follow = true")), "--batch-rows", 40)
            with open(self.dir / "orders.csv", "a") as orders:
                for step, parallelism in enumerate([1, 1, 4, 4, 2, 3, 3, 1]):
                    orders.write("".join(lines[1 + step * 5000:1 + (step + 1) * 5000]))
                    orders.flush()
                    self.weir("reload", self.job(orders_job(name, f"{settings}\nparallelism = {parallelism}", "follow = true")))
            running.stop("--drain")
            assert_same_outputs(self, name)


class StuckSink(WeirTest):
    ROWS = 400_000

    def test_a_reload_away_from_it_loses_no_row(self):
        source = """[job]\nstate_dir = "state"\n[source.in]\ntype = "file"\npath = "in.csv"\ncolumns = ["id int", "pad string"]\n"""
        self.write("in.csv", "id,pad\n" + "".join(f"{row},{'x' * 60}\n" for row in range(self.ROWS)))
        deaf = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(deaf.close)
        stuck = f'[sink.far]\ninput = "in"\ntype = "tcp"\nformat = "csv"\nconnect = "127.0.0.1:{deaf.getsockname()[1]}"'
        running = self.start(self.job(source + stuck))
        running.wait_for_rows("far", 1)
        self.weir("reload", self.job(source + '[sink.near]\ninput = "in"\ntype = "file"\npath = "out.csv"'))
        running.wait()
        with deaf.accept()[0] as connection, connection.makefile() as received:
            delivered = [line for line in received if line.endswith("x\n")]
        rewritten = self.read("out.csv").splitlines()[1:]
        self.assertEqual(len(rewritten), len(set(rewritten)))
        self.assertEqual({int(line.split(",")[0]) for line in delivered + rewritten}, set(range(self.ROWS)))

    def test_rows_held_back_to_lay_out_a_table_are_not_lost(self):
        source = '[source.in]\ntype = "file"\npath = "in.csv"\ncolumns = ["id int", "pad string"]\n[sink.out]\ninput = "in"\n'
        self.write("in.csv", "id,pad\n" + "".join(f"{row},{'x' * 600}\n" for row in range(15_000)))
        running = self.start(self.job(source + 'type = "stdout"\nformat = "table"'), stdout=subprocess.PIPE)
        running.process.stdout.readline()  # The sample is on its way out, and is far more than the pipe takes.
        self.weir("reload", self.job(source + 'type = "file"\npath = "out.csv"'))
        running.wait()
        self.assertTrue(self.read("out.csv") == self.read("in.csv"))


if __name__ == "__main__":
    unittest.main()
