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


if __name__ == "__main__":
    unittest.main()
