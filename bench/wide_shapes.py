"""The part `shapes` of bench/wide: inputs and jobs of the kinds in wide_workloads.py, but written as other people write them."""
from file_rig import PLAIN, Input
from wide_workloads import SALES, UNSORTED, Case, replaced, select, tumble, window, with_times
from workloads import SALES_SQL, SQL_COLUMNS, WORKLOADS, bucket

TEXT_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\x01'"
UUID = "md5({}::VARCHAR)::UUID::VARCHAR"
NO_WATERMARK = 'event_time = "ts"'

TRIPS = Input("trips.csv", """SELECT id % 3 AS vendor, date_trunc('second', ts) AS ts, date_trunc('second', ts) + to_seconds(id % 3000) AS dropoff,
    round(hash(id, 1) % 3000 / 100, 2) AS miles, -74.2 + hash(id, 2) % 1000003 / 2e6 AS lon, 40.5 + hash(id, 3) % 1000003 / 3e6 AS lat,
    id % 7 = 0 AS shared, ['card', 'cash', 'voucher'][1 + user_id % 3] AS payment, amount - 20 AS amount, user_id % 265 AS zone FROM orders""",
              {"vendor": "BIGINT", "ts": "TIMESTAMP", "dropoff": "TIMESTAMP", "miles": "DOUBLE", "lon": "DOUBLE", "lat": "DOUBLE",
               "shared": "BOOLEAN", "payment": "VARCHAR", "amount": "DECIMAL(10,2)", "zone": "BIGINT"})
EXPORTED = Input("exported.csv", write_options="FORCE_QUOTE *, NEW_LINE '\\r\\n'")
SEMICOLONS = Input("semicolons.csv", "SELECT * REPLACE (replace(amount::VARCHAR, '.', ',') AS amount) FROM orders",
                   read_options=", delim=';', decimal_separator=','", write_options="DELIMITER ';'")
REVIEWS = replaced("reviews.csv", """'Café "' || shop || '"' AS shop, repeat('Très bon, ', id % 4) || chr(10) || '很好 "' || page || '"' AS page""")
SPELT_NULLS = Input("spelt-nulls.csv", "SELECT * REPLACE (if(id % 3 = 0, NULL, amount) AS amount, if(user_id % 2 = 0, NULL, page) AS page) FROM orders",
                    read_options=", nullstr='NA'", write_options="NULLSTR 'NA'", keys='null = ["NA"]')
SCIENTIFIC = Input("scientific.csv", "SELECT ts, shop, printf('%.6e', sqrt(id) / 1e7) AS x, printf('%.15e', -exp(id % 90)) AS y FROM orders",
                   {"ts": "TIMESTAMP", "shop": "VARCHAR", "x": "DOUBLE", "y": "DOUBLE"})
UUIDS = Input("uuids.csv", f"SELECT {UUID.format('id')} AS id, ts, {UUID.format('user_id')} AS user_id, shop, page, amount FROM orders",
              {**SQL_COLUMNS, "id": "VARCHAR", "user_id": "VARCHAR"})
HUNDRED = {f"m{n}": f"(hash(id, {n}) % {10 ** (1 + n % 5)})::BIGINT" for n in range(100)}
METRICS = Input("metrics.csv", f"SELECT ts, shop, {', '.join(f'{sql} AS {name}' for name, sql in HUNDRED.items())} FROM orders",
                {"ts": "TIMESTAMP", "shop": "VARCHAR", **dict.fromkeys(HUNDRED, "BIGINT")}, rows=600_000)
PAYLOADS = replaced("payloads.csv", "to_json({path: page, device: {os: ['ios', 'android'][1 + id % 2], version: id % 17}})::VARCHAR AS page")

MEMBERS = """['"id": ' || id, '"ts": "' || ts || '"', '"user_id": ' || user_id, '"shop": "' || shop || '"', '"page": "' || page || '"', '"amount": ' || amount]"""


def json_lines(name: str, members: str) -> Input:
    """Spaced as Python writes JSON. `members` makes a list of each row's members from `m`, the full one."""
    return Input(name, f"SELECT '{{' || array_to_string({members}, ', ') || '}}' FROM (SELECT id, ts, {MEMBERS} AS m FROM orders)", write_options=TEXT_LINES)


SPARSE = json_lines("sparse.json", "list_filter(m, lambda x, i: i = 2 OR hash(id, ts, i) % 10 < 7)")
SHUFFLED = json_lines("shuffled.json", "list_transform(list_sort(list_transform(m, lambda x: (hash(x, ts), x))), lambda pair: pair[2])")
ESCAPED = json_lines("escaped.json", r"""list_transform(m, lambda x: replace(replace(x, '/', '\/'), 'shop-', '\u5e97\u94fa \"'))""")
LOGS = Input("logs.json", f"""SELECT epoch_ms(ts) AS ts, ['info', 'warn', 'error'][1 + id % 3] AS level, shop, {UUID.format('id')} AS trace,
    'GET ' || page || ' answered "' || repeat('ok, ', id % 20) || '" to user ' || user_id AS message, id % 5 = 0 AS cached,
    {{status: 200 + id % 4 * 100, seconds: amount::DOUBLE / 977, hops: range(id % 4)}} AS http FROM orders""",
             {"ts": "BIGINT", "level": "VARCHAR", "shop": "VARCHAR", "http": "STRUCT(status BIGINT, seconds DOUBLE)"},
             ["ts timestamp(epoch_ms)", "level string", "shop string", "http.status int AS status", "http.seconds float AS seconds"])
ARRAY = Input("array.json", read_options=", format='array'", write_options="ARRAY true")


def layout(name: str, written: str, read: str = "") -> Input:
    return with_times(name, f"strftime(ts, '{written}')", layout=read or written)


def hop(size: int, slide: int, key: str, aggregates: list[str], merged: str) -> tuple[str, str, Input]:
    """In minutes. DuckDB aggregates each slice once, and `merged` combines the slices of a window."""
    return (window(f'type = "hop"\nsize = "{size}m"\nslide = "{slide}m"', [key], aggregates),
            f"""SELECT m - to_minutes(back) AS window_start, window_start + INTERVAL {size} MINUTE AS window_end, {key}, {merged}
            FROM (SELECT {bucket(f'{slide} MINUTE')} AS m, {key}, {', '.join(aggregates)} FROM orders GROUP BY ALL),
            range(0, {size}, {slide}) AS r(back) GROUP BY ALL""", PLAIN)


ARITHMETIC = ["id", "round(amount * 1.13, 2) AS gross", "(id % 1000) * 3 + user_id - 7 AS score", "abs(amount - 250) AS distance",
              "CASE WHEN amount < 50 THEN 'small' WHEN amount < 250 THEN 'medium' WHEN user_id % 2 = 0 THEN 'even' ELSE 'large' END AS band"]
COMPUTED = ["sum(CASE WHEN amount > 100 AND id % 2 = 0 THEN amount * 0.9 ELSE amount END) AS net", "sum(id % 7 + user_id % 11) AS mixed",
            "max(greatest(id, user_id * 1000)) AS most", "count(*) FILTER (WHERE shop IN ('shop-1', 'shop-2') OR page LIKE '%99') AS chosen"]
CLEANED = ["lower(trim(shop)) AS name", "lpad(cast(user_id AS VARCHAR), 10, '0') AS account", "concat_ws('|', shop, page) AS path", "right(page, 2) AS tail"]
BY_PAGE = tumble(keys=["shop", "page"], minutes=360, name="pages")
SESSION, DEDUP = WORKLOADS["session"], WORKLOADS["dedup"]

SHAPES = {
    "trips": Case(*tumble(TRIPS, ["zone", "payment"], ["count(*) AS n", "avg(miles) AS miles", "min(lon) AS west", "max(lat) AS north", SALES[1]], 60)),
    "all-quoted-crlf": Case(*tumble(EXPORTED)),
    "decimal-commas": Case(*tumble(SEMICOLONS)),
    "reviews": Case(*tumble(REVIEWS)),
    "reviews-copied": Case(*select(list(SQL_COLUMNS), data=REVIEWS)),
    "spelt-nulls": Case(*tumble(SPELT_NULLS, aggregates=[*SALES, "count(page) AS pages"])),
    "exponents": Case(*tumble(SCIENTIFIC, aggregates=["sum(x) AS sx", "min(y) AS least_y"])),
    "hundred-columns": Case(*tumble(METRICS, aggregates=[f"sum({name}) AS {name}" for name in HUNDRED], minutes=60)),
    "json-missing-keys": Case(*tumble(SPARSE)),
    "json-key-order": Case(*tumble(SHUFFLED)),
    "json-escapes": Case(*tumble(ESCAPED)),
    "json-logs": Case(*tumble(LOGS, ["level", "status"], ["count(*) AS n", "max(seconds) AS slowest"],
                              rows="(SELECT epoch_ms(ts) AS ts, level, unnest(http) FROM orders)")),
    "json-array": Case(*tumble(ARRAY)),
    "json-gzip": Case(*tumble(Input("orders.json.gz", write_options="FORMAT json"))),
    "small-files": Case(*tumble(Input("small.csv", files=2000))),
    "gzip-files": Case(*tumble(Input("daily.csv.gz", files=30))),
    "zstd-files": Case(*tumble(Input("daily.csv.zst", files=30))),
    "twelve-hour-clock": Case(*tumble(layout("twelve.csv", "%m/%d/%Y %I:%M:%S %p"))),
    "unpadded-times": Case(*tumble(layout("unpadded.csv", "%-m/%-d/%y %-H:%M:%S", "%m/%d/%y %H:%M:%S"))),
    "mail-dates": Case(*tumble(layout("mail.csv", "%a, %d %b %Y %H:%M:%S GMT"))),
    "local-days": Case(window('type = "tumble"\nsize = "1d"', ["shop"]), f"""SELECT timezone('Europe/Berlin', d) AS window_start,
        timezone('Europe/Berlin', d + INTERVAL 1 DAY) AS window_end, shop, n, total
        FROM (SELECT date_trunc('day', ts) AS d, shop, {SALES_SQL} FROM orders GROUP BY ALL)""",
                       replaced("year.csv", "make_timestamp((1704067200000 + (epoch_ms(ts) - 1731283197000) * 240) * 1000) AS ts"),
                       NO_WATERMARK, "Europe/Berlin"),
    "uuid-dedup": Case(DEDUP.weir, DEDUP.duckdb, UUIDS, compared=("id",)),
    "uuid-distinct": Case(*tumble(UUIDS, aggregates=["count(distinct user_id) AS uv"], minutes=60)),
    "uuid-sessions": Case(SESSION.weir, SESSION.duckdb, UUIDS),
    "one-distinct": Case(window('type = "global"', [], ["count(distinct id) AS ids"]), "SELECT count(distinct id) AS ids FROM orders", PLAIN),
    "global-totals": Case(window('type = "global"', ["shop"]), f"SELECT shop, {SALES_SQL} FROM orders GROUP BY shop", PLAIN),
    "unsorted-users": Case(*tumble(UNSORTED, ["user_id"], minutes=60), time=NO_WATERMARK),
    "unsorted-sessions": Case(SESSION.weir, SESSION.duckdb, UNSORTED, NO_WATERMARK),
    "hop-users": Case(*hop(30, 10, "user_id", ["count(*) AS n", "max(amount) AS most"], "sum(n) AS n, max(most) AS most")),
    "first-and-last": Case(*tumble(aggregates=["count(*) AS n", "first_value(amount) AS opening", "last_value(page) AS closing"],
                                   sql=["shop", "count(*) AS n", "arg_min(amount, ts) AS opening", "arg_max(page, ts) AS closing"]),
                           compared=("window_start", "shop", "n")),
    "sketches": Case(*tumble(aggregates=["count(*) AS n", "approx_count_distinct(user_id) AS uv", "approx_percentile(amount, 0.9) AS p90"], minutes=60,
                             sql=["shop", "count(*) AS n", "approx_count_distinct(user_id) AS uv", "approx_quantile(amount, 0.9) AS p90"]),
                     compared=("window_start", "shop", "n")),
    "top-of-each": Case(BY_PAGE[0] + '[top.result]\ninput = "pages"\nkey = ["shop"]\nby = ["total DESC", "page"]\ncount = 3\n',
                        f"""SELECT *, row_number() OVER (PARTITION BY window_start, shop ORDER BY total DESC, page) AS rank
                        FROM ({BY_PAGE[1]}) QUALIFY rank <= 3""", PLAIN),
    "earliest-of-each": Case(DEDUP.weir + 'order = "event_time"\n', "SELECT unnest(arg_min(orders, ts)) FROM orders GROUP BY id", PLAIN,
                             compared=("id", "ts")),
    "rare-filter": Case(*select(list(SQL_COLUMNS), "amount > 499 AND shop <> 'shop-0'")),
    "arithmetic": Case(*select(ARITHMETIC)),
    "computed-aggregates": Case(*tumble(aggregates=COMPUTED, minutes=10)),
    "float-output": Case(*select(["lon * 1.5 AS x", "lat / 3 AS y", "sqrt(miles) AS z", "zone"], data=TRIPS)),
    "cleaning": Case(*select(CLEANED)),
    "splitting": Case(*select(["cast(split_index(page, '/', 2) AS int) + 1 AS item"], sql=["split_part(page, '/', 3)::BIGINT + 1 AS item"])),
    "regexp-replace": Case(*select([r"regexp_replace(page, '\d', '#') AS masked"], sql=[r"regexp_replace(page, '\d', '#', 'g') AS masked"])),
    "date-functions": Case(*select(["date_format(ts, 'yyyy-MM-dd HH:mm:ss') AS at_second", "hour(ts) AS h", "ts + INTERVAL '1' DAY AS due"],
                                   sql=["strftime(ts, '%Y-%m-%d %H:%M:%S') AS at_second", "hour(ts) AS h", "ts + INTERVAL 1 DAY AS due"])),
    "md5": Case(*select(["id", "md5(page) AS digest"])),
    "json-value": Case(*tumble(PAYLOADS, ["json_value(page, '$.device.os') AS os"], sql=["page ->> '$.device.os' AS os", *SALES])),
    "gzip-output": Case(*select(list(SQL_COLUMNS)), output="csv.gz"),
}
