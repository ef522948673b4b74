"""A seeded file of orders, and a job that takes it through every kind of state, for the fault tests."""
import random
from datetime import datetime, timedelta

COLUMNS = '["id int", "ts timestamp", "user_id int", "shop string", "amount decimal(10,2)"]'
OUTPUTS = ["unique.csv", "today.csv", "online.csv", "visits.csv", "best.csv"]
# Rows of these come in an order that is part of the result.
ORDERED = {"unique.csv"}

STEPS = """
[dedup.unique]
input = "orders"
key = ["id"]
ttl = "10m"

[window.today]
input = "unique"
type = "cumulate"
size = "1h"
step = "1m"
key = ["shop"]
aggregate = ["sum(amount) AS total", "count(distinct user_id) AS uv"]

[window.online]
input = "orders"
type = "hop"
size = "5m"
slide = "1m"
key = ["shop"]
aggregate = ["count(distinct user_id) AS uv", "max(amount) AS top"]

[window.visits]
input = "unique"
type = "session"
gap = "1m"
key = ["user_id"]
aggregate = ["count(*) AS n"]

[top.best]
input = "today"
by = ["total DESC", "shop"]
count = 3
"""


def orders_csv(rows, seed=1):
    """Ten rows a second, some repeated and some late."""
    chance = random.Random(seed)
    start = datetime(2024, 5, 1)
    lines = ["id,ts,user_id,shop,amount"]
    for row in range(rows):
        behind = chance.uniform(0, 400 if chance.random() < 0.01 else 4)
        time = (start + timedelta(seconds=row / 10 - behind)).isoformat(timespec="milliseconds")
        order = max(0, row - chance.randrange(3000)) if chance.random() < 0.1 else row
        lines.append(f"{order},{time}Z,{chance.randrange(2000)},shop-{chance.randrange(30)},{chance.randrange(9999) / 100:.2f}")
    return "\n".join(lines) + "\n"


def orders_job(folder, job="", source="", sink=""):
    """Reads orders.csv, and writes OUTPUTS into `folder`. The other arguments are more keys."""
    sinks = "".join(f'[sink.to_{name[:-4]}]\ninput = "{name[:-4]}"\ntype = "file"\npath = "{folder}/{name}"\n{sink}\n'
                    for name in OUTPUTS)
    return f"""[job]\n{job}\n[source.orders]\ntype = "file"\npath = "orders.csv"\ncolumns = {COLUMNS}
event_time = "ts"\nwatermark_delay = "5s"\n{source}\n{STEPS}\n{sinks}"""


def assert_same_outputs(test, folder, calm="calm"):
    for name in OUTPUTS:
        got, want = (test.read(f"{where}/{name}").splitlines() for where in (folder, calm))
        test.assertGreater(len(want), 10, name)
        if name not in ORDERED:
            got, want = got[:1] + sorted(got[1:]), want[:1] + sorted(want[1:])
        first = next((pair for pair in zip(got, want) if pair[0] != pair[1]), None)
        test.assertEqual((len(got), first), (len(want), None), name)


def run_calmly(test, rows):
    """Writes orders.csv, and what an undisturbed run makes of it into calm/. Returns the text."""
    text = orders_csv(rows)
    test.write("orders.csv", text)
    test.weir("run", "--quiet", test.job(orders_job("calm"), "calm.toml"))
    return text
