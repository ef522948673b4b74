"""Updating windows through the actors: the changes add up to a recomputation however the job is run."""
import collections
import datetime
import random
import unittest

from harness import WeirTest, csv_rows

DELAY, LATENESS, SIZE, SLIDE, OUTER = 5, 20, 30, 10, 60
JOB = f"""
[source.events]
type = "file"
path = "events.csv"
columns = ["ts timestamp(epoch_s)", "shop int", "amount int"]
event_time = "ts"
watermark_delay = "{DELAY}s"

[window.recent]
input = "events"
type = "hop"
size = "{SIZE}s"
slide = "{SLIDE}s"
allowed_lateness = "{LATENESS}s"
early = "1ms"
key = ["shop"]
aggregate = ["sum(amount) AS total"]
PARALLELISM

[window.lowest]
input = "recent"
type = "tumble"
size = "{OUTER}s"
aggregate = ["min(total) AS least", "count(distinct total) AS totals"]

[sink.changes]
input = "recent"
type = "file"
path = "recent.csv"

[sink.final]
input = "lowest"
type = "stdout"
format = "csv"
"""


def seconds(text):
    return int(datetime.datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp())


class Corrections(WeirTest):
    def test_corrections_flow_into_a_second_window(self):
        rng = random.Random(8)
        events = [(1_700_000_000 + i // 5 - rng.choice([0, 0, rng.randrange(80)]), rng.randrange(7), rng.randrange(50))
                  for i in range(3000)]
        self.write("events.csv", "ts,shop,amount\n" + "".join("%d,%d,%d\n" % event for event in events))
        totals = collections.Counter()
        watermark = 0
        for time, shop, amount in events:
            for end in range(time // SLIDE * SLIDE + SLIDE, time + SIZE + 1, SLIDE):
                if watermark < end + LATENESS:
                    totals[end, shop] += amount
            watermark = max(watermark, time - DELAY)
        by_minute = collections.defaultdict(list)
        for (end, _), total in totals.items():
            by_minute[(end - 1) // OUTER * OUTER].append(total)
        lowest = [(start, min(values), len(set(values))) for start, values in sorted(by_minute.items())]

        for parallelism, batch_rows in [("1", 1000), ("3", 7), ("2", 200), ('"per-key"', 50)]:
            with self.subTest(parallelism=parallelism, batch_rows=batch_rows):
                job = self.job(JOB.replace("PARALLELISM", f"parallelism = {parallelism}"))
                final = csv_rows(self.weir("run", job, "--batch-rows", batch_rows).stdout)[1:]
                self.assertEqual([(seconds(row[0]), int(row[2]), int(row[3])) for row in final], lowest)
                table = {}
                changes = csv_rows((self.dir / "recent.csv").read_text())[1:]
                for op, _, end, shop, total in changes:
                    if op in ("insert", "update_after"):
                        self.assertNotIn((seconds(end), int(shop)), table)
                        table[seconds(end), int(shop)] = int(total)
                    else:
                        self.assertEqual(table.pop((seconds(end), int(shop))), int(total))
                self.assertEqual(table, dict(totals))
                self.assertGreater(len(changes), len(table))


class Edges(WeirTest):
    def run_steps(self, steps, expect=0, zone="UTC"):
        job = self.job(f"""[job]\ntime_zone = "{zone}"
[source.in]\ntype = "file"\npath = "*.csv"\ncolumns = ["id int", "ts timestamp", "v int"]\nevent_time = "ts"
watermark_delay = "0s"\n{steps}\n[sink.out]\ninput = "w"\ntype = "stdout"\n""")
        return self.weir("run", job, expect=expect)

    LATEST = '[dedup.d]\ninput = "in"\nkey = ["id"]\nkeep = "last"\nemit = "changes"\n'
    SUM = 'type = "tumble"\nsize = "1m"\naggregate = ["sum(v) AS total"]\n'

    def test_a_row_that_was_late_is_not_taken_back_by_another_partition(self):
        self.write("a.csv", "id,ts,v\n9,2024-01-01 00:05:00,0\n1,2024-01-01 00:00:10,100\n")
        self.write("b.csv", "id,ts,v\n2,2024-01-01 00:00:20,5\n3,2024-01-01 00:00:30,7\n1,2024-01-01 00:09:00,1\n")
        done = self.run_steps(f'{self.LATEST}[window.w]\ninput = "d"\n{self.SUM}')
        self.assertEqual([row[2] for row in csv_rows(done.stdout)[1:]], ["12", "0", "1"])

    def test_the_late_rows_of_an_updating_stream_cannot_feed_a_window(self):
        done = self.run_steps(f'{self.LATEST}[window.a]\ninput = "d"\n{self.SUM}[window.w]\ninput = "a.late"\n{self.SUM}', 2)
        self.assertIn("only some of its changes", done.stderr)

    def test_a_step_that_goes_by_arrival_sees_one_order_at_any_parallelism(self):
        self.write("a.csv", "id,ts,v\n" + "".join(f"{row % 97},2024-01-01 00:{row // 60:02}:{row % 60:02},{row % 7}\n" for row in range(900)))
        for first in ('[dedup.a]\nkey = ["id"]\nkeep = "last"', '[window.a]\ntype = "tumble"\nsize = "1m"\nkey = ["id"]\naggregate = ["max(v) AS v"]'):
            want = self.run_steps(f'{first}\ninput = "in"\n[dedup.w]\ninput = "a"\nkey = ["v"]').stdout
            for shape in (["--parallelism", 1], ["--parallelism", 5, "--batch-rows", 7]):
                self.assertEqual(self.weir("run", *shape, "job.toml").stdout, want)

    def test_fill_follows_the_calendar(self):
        for size, time, silent in [("1d", "2024-11-02 12:00", "2024-11-03"), ("1mo", "2024-06-10 12:00", "2024-07-01")]:
            self.write("a.csv", f"id,ts,v\n1,{time},1\n")
            done = self.run_steps(f'[window.w]\ninput = "in"\ntype = "tumble"\nsize = "{size}"\nfill = "{size}"\n'
                                  'aggregate = ["count(*) AS n"]', zone="America/New_York")
            self.assertEqual([(row[0][:10], row[2]) for row in csv_rows(done.stdout)[2:]], [(silent, "0")])


if __name__ == "__main__":
    unittest.main()
