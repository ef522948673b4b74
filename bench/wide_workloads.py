"""The inputs and jobs of bench/wide, each written for weir and for DuckDB."""
from dataclasses import dataclass

from file_rig import ON_TIME, PLAIN, Input
from workloads import SALES_SQL, SQL_COLUMNS, WORKLOADS, bucket, tvf


@dataclass
class Case:
    weir: str  # steps from `orders` to `result`
    duckdb: str
    data: Input
    time: str = ON_TIME  # the source's keys
    zone: str = "UTC"
    settings: str = ""  # of [job]
    output: str = "csv"
    piped: bool = False
    ordered: bool = False  # DuckDB must see the rows in the file's order
    compared: tuple[str, ...] = ()  # default: every column


SALES = ["count(*) AS n", "sum(amount) AS total"]


def toml_list(entries: list[str]) -> str:
    return "[" + ", ".join(f"'''{entry} '''" for entry in entries) + "]"


def window(shape: str, keys: list[str], aggregates: list[str] = SALES, name: str = "result", source: str = "orders") -> str:
    key = f"key = {toml_list(keys)}\n" if keys else ""
    return f'[window.{name}]\ninput = "{source}"\n{shape}\n{key}aggregate = {toml_list(aggregates)}\n'


def tumble(data: Input = PLAIN, keys: list[str] = ["shop"], aggregates: list[str] = SALES, minutes: int = 1,
           sql: list[str] | None = None, name: str = "result", rows: str = "orders") -> tuple[str, str, Input]:
    """`sql` has the keys and aggregates for DuckDB, where it spells them differently."""
    return (window(f'type = "tumble"\nsize = "{minutes}m"', keys, aggregates, name),
            f"SELECT {bucket(f'{minutes} MINUTE')} AS window_start, window_start + INTERVAL {minutes} MINUTE AS window_end, "
            f"{', '.join(sql or keys + aggregates)} FROM {rows} GROUP BY ALL", data)


def select(columns: list[str], where: str = "true", sql: list[str] | None = None, sql_where: str = "", data: Input = PLAIN) -> tuple[str, str, Input]:
    return (f"[select.result]\ninput = \"orders\"\nwhere = '''{where} '''\ncolumns = {toml_list(columns)}\n",
            f"SELECT {', '.join(sql or columns)} FROM orders WHERE {sql_where or where}", data)


def with_times(name: str, text: str, kind: str = "TIMESTAMP", layout: str = "") -> Input:
    weir = [f"{column} {sql}" if column != "ts" else f"ts timestamp('{layout}')" if layout else "ts timestamp" for column, sql in SQL_COLUMNS.items()]
    return Input(name, f"SELECT * REPLACE ({text} AS ts) FROM orders", {**SQL_COLUMNS, "ts": kind}, weir,
                 f", timestampformat='{layout}'" if layout else "")


def replaced(name: str, replacements: str) -> Input:
    return Input(name, f"SELECT * REPLACE ({replacements}) FROM orders")


LONG = replaced("long.csv", "'https://shop.example.com/catalogue/' || md5(page) || page || '?from=newsletter' AS page")
QUOTED = replaced("quoted.csv", """shop || ', "Ltd"' AS shop, 'see ' || page || if(id % 10 = 0, chr(10), ', ') || 'and more' AS page""")
NON_ASCII = replaced("non-ascii.csv", "replace(shop, 'shop', '旗舰店') AS shop, replace(page, 'item', 'Größe/товар/🛒') AS page")
NULLS = replaced("nulls.csv", ", ".join(f"if(hash(ts, '{name}') % 10 < 6, NULL, {name}) AS {name}" for name in ("user_id", "shop", "page", "amount")))
HOT = replaced("hot.csv", "if(hash(ts) % 100 < 95, 'shop-0', shop) AS shop")
UNIQUE = replaced("unique.csv", "(row_number() OVER () * 2654435761 % 1000000000039) AS id")
TEN_MILLION = Input("ten-million.csv", UNIQUE.query, rows=10_000_000)
LATE = replaced("late.csv", "ts - to_seconds(if(hash(ts) % 10 < 3, hash(id) % 600, 0)::BIGINT) AS ts")
UNSORTED = Input("unsorted.csv", "FROM orders ORDER BY hash(id, ts)")
EXTRA = {f"c{n}": (f"(id + {n}) % 9973", "BIGINT") if n % 2 else (f"'v' || (user_id + {n}) % 997", "VARCHAR") for n in range(34)}
WIDE = Input("wide.csv", f"SELECT *, {', '.join(f'{sql} AS {name}' for name, (sql, _) in EXTRA.items())} FROM orders",
             {**SQL_COLUMNS, **{name: kind for name, (_, kind) in EXTRA.items()}}, ["ts timestamp", "shop string", "amount decimal(10,2)", "c33 int"])
FLOATS = Input("floats.csv", "SELECT ts, shop, sqrt(id) AS x, amount::DOUBLE / 7 AS y, exp(-(id % 40)) AS z FROM orders",
               {"ts": "TIMESTAMP", "shop": "VARCHAR", "x": "DOUBLE", "y": "DOUBLE", "z": "DOUBLE"})
NESTED = Input("nested.json", "SELECT id, ts, {id: user_id, tags: ['new', page]} AS buyer, {seller: {name: shop, open: true}, amount: amount} AS sale FROM orders",
               {"ts": "TIMESTAMP", "sale": "STRUCT(seller STRUCT(name VARCHAR), amount DECIMAL(10,2))"},
               ["ts timestamp", "sale.seller.name string AS shop", "sale.amount decimal(10,2) AS amount"])
OFFSETS = with_times("offsets.csv", "strftime(ts + to_hours(id % 3 * 4), '%Y-%m-%dT%H:%M:%S.%g') || '+0' || id % 3 * 4 || ':00'", "TIMESTAMPTZ")
LAYOUT = with_times("layout.csv", "strftime(ts, '%d/%b/%Y %H:%M:%S')", layout="%d/%b/%Y %H:%M:%S")
# New York's wall clock, across the hour that it skipped on 10 March 2024.
DAYLIGHT = with_times("daylight.csv", "ts - INTERVAL 246 DAY + to_hours((ts >= '2024-11-11 02:00:00')::INT)")

TWENTY = ["count(*) AS n", "count(page) AS pages", "min(page) AS first_page", "max(page) AS last_page",
          "count(*) FILTER (WHERE amount > 250) AS large", "sum(amount) FILTER (WHERE amount < 10) AS small", "sum(amount * 2) AS twice",
          "stddev_pop(user_id) AS spread", "avg(id) AS avg_id", "avg(user_id) AS avg_user_id", "count(distinct user_id) AS uv",
          *(f"{function}({column}) AS {function}_{column}" for function in ("sum", "min", "max") for column in ("id", "user_id", "amount"))]
STRINGS = ["upper(shop) AS loud", "substring(page, 7, 3) AS part", "replace(page, '/item/', '#') || '@' || shop AS label", "length(page) AS size"]
ITEM = r"regexp_extract(page, '/([a-z]+)/(\d+)$', 2) AS item"
HOP_3600 = f"""WITH s AS MATERIALIZED (SELECT {bucket('1 SECOND')} AS m, user_id % 10 AS k, count(*) AS c, sum(amount) AS t FROM orders GROUP BY ALL),
  grid AS (SELECT k, unnest(range(min(m), max(m) + INTERVAL 1 HOUR, INTERVAL 1 SECOND)) AS m FROM s GROUP BY k)
  SELECT m - INTERVAL 3599 SECOND AS window_start, m + INTERVAL 1 SECOND AS window_end, k, sum(c) OVER w AS n, sum(t) OVER w AS total
  FROM grid LEFT JOIN s USING (m, k) WINDOW w AS (PARTITION BY k ORDER BY m ROWS 3599 PRECEDING) QUALIFY n > 0"""
TABLE_COLUMNS = ["id", "user_id", "shop", "amount"]


def cases(rows: int) -> dict[str, Case]:
    dedup = WORKLOADS["dedup"]
    pages, pages_sql, _ = tumble(keys=["page"], minutes=60, name="pages")
    # An id repeats within 5,000 rows. A TTL just longer expires every key and lets no repeat through.
    ttl = 5000 * 129600 // rows + 10
    return {
        "long-keys": Case(*tumble(LONG, ["page"], minutes=360)),
        "composite-keys": Case(*tumble(keys=["shop", "page", "user_id % 4 AS cohort"], minutes=60)),
        "quoted": Case(*tumble(QUOTED)),
        "non-ascii": Case(*tumble(NON_ASCII)),
        "wide-rows": Case(*tumble(WIDE, aggregates=[*SALES, "max(c33) AS most"])),
        "nested-json": Case(*tumble(NESTED, sql=["sale.seller.name AS shop", "count(*) AS n", "sum(sale.amount) AS total"])),
        "nulls": Case(*tumble(NULLS, aggregates=[*SALES, "count(page) AS pages", "max(user_id) AS newest"])),
        "floats": Case(*tumble(FLOATS, aggregates=["sum(x) AS sx", "avg(y) AS ay", "max(z) AS mz"])),
        "time-offsets": Case(*tumble(OFFSETS, rows="(SELECT * REPLACE (make_timestamp(epoch_us(ts)) AS ts) FROM orders)")),
        "time-layout": Case(*tumble(LAYOUT)),
        # Grouping by the wall clock first spares DuckDB a zone look-up for each row.
        "daylight-saving": Case(tumble(minutes=60)[0], f"""SELECT timezone('America/New_York', h) AS window_start,
            window_start + INTERVAL 1 HOUR AS window_end, shop, n, total
            FROM (SELECT {bucket('1 HOUR')} AS h, shop, {SALES_SQL} FROM orders GROUP BY ALL)""", DAYLIGHT, zone="America/New_York"),
        "no-key": Case(*tumble(keys=[])),
        "hot-key": Case(*tumble(HOT)),
        "key-per-row": Case(window('type = "global"', ["id"]), f"SELECT id, {SALES_SQL} FROM orders GROUP BY id", UNIQUE),
        "ten-million-keys": Case(*tumble(TEN_MILLION, ["id"], minutes=1440)),
        "ten-million-global": Case(window('type = "global"', ["id"]), f"SELECT id, {SALES_SQL} FROM orders GROUP BY id", TEN_MILLION),
        "ten-million-dedup": Case(dedup.weir, dedup.duckdb, TEN_MILLION),
        "unsorted": Case(*tumble(UNSORTED), time='event_time = "ts"'),
        "late-rows": Case(*tumble(LATE, rows=f"""(FROM (SELECT ts, shop, amount, max(ts) OVER (ROWS UNBOUNDED PRECEDING) AS newest FROM orders)
            WHERE {bucket('1 MINUTE')} + INTERVAL 65 SECOND > newest)"""), ordered=True),
        "hop-3600": Case(window('type = "hop"\nsize = "1h"\nslide = "1s"', ["user_id % 10 AS k"]), HOP_3600, PLAIN),
        "twenty-aggregates": Case(*tumble(aggregates=TWENTY, minutes=10)),
        "string-functions": Case(*select(STRINGS, "page LIKE '%1%'")),
        "regular-expressions": Case(*select(["id", ITEM], "regexp(shop, '-[0-9]*[1-5]$')", sql_where="regexp_matches(shop, '-[0-9]*[1-5]$')")),
        "top": Case(pages + '[top.result]\ninput = "pages"\nby = ["total DESC", "page"]\ncount = 10\n',
                    f"SELECT *, row_number() OVER (PARTITION BY window_start ORDER BY total DESC, page) AS rank FROM ({pages_sql}) QUALIFY rank <= 10", PLAIN),
        # Rows of equal time, and the copies of an id, may differ where an engine reads in parallel.
        "keep-last": Case('[dedup.result]\ninput = "orders"\nkey = ["user_id"]\nkeep = "last"\norder = "event_time"\n',
                          "SELECT unnest(arg_max(orders, ts)) FROM orders GROUP BY user_id", PLAIN, compared=("user_id", "ts")),
        "ttl-churn": Case(f'{dedup.weir}ttl = "{ttl}s"\n', dedup.duckdb, PLAIN, compared=("id",)),
        "json-output": Case(*select(list(SQL_COLUMNS)), output="json"),
        "table-output": Case(*select(TABLE_COLUMNS), output="table"),
        "checkpoints-on": Case(dedup.weir, dedup.duckdb, PLAIN, settings='state_dir = "state"', compared=("id",)),
        "gzip": Case(*tumble(Input("orders.csv.gz"))),
        "zstd": Case(*tumble(Input("orders.csv.zst"))),
        "stdin": Case(*tumble(), piped=True),
        "sql": Case('[sql.result]\nquery = """' + tvf("TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE)", "shop", SALES_SQL) + '"""\n',
                    tumble()[1], PLAIN),
    }
