"""The limits of docs/limits.md: input at a limit is taken, and input just past it is refused by name.

Those of servers and of compressed input are in tests/sources, and those of a record's size and JSON's depth in tests/formats.
"""
import resource
import subprocess
import unittest
from pathlib import Path

from harness import DEADLINE, WEIR, WeirTest

MIB = 1 << 20
SOURCE = '[source.in]\ntype = "file"\npath = "in.csv"\ncolumns = ["a int", "ts timestamp"]\nevent_time = "ts"\n'
ROWS = "a,ts\n1,2024-01-01 00:00:00\n"
SANITIZED = any(name in Path(WEIR).read_bytes() for name in (b"__asan_init", b"__tsan_init"))


def sink(source, name="out"):
    return f'[sink.{name}]\ninput = "{source}"\ntype = "stdout"\n'


def select(expression):
    return f'{SOURCE}[select.s]\ninput = "in"\ncolumns = ["{expression} AS v"]\n{sink("s")}'


def window(keys):
    return f'[job]\ntime_zone = "UTC"\n{SOURCE}[window.w]\ninput = "in"\naggregate = ["count(*)"]\n{keys}\n{sink("w")}'


def query(text):
    return f'{SOURCE}[sql.q]\nquery = "{text}"\n{sink("q")}'


def chain(selects, source=SOURCE):
    names = ["in", *(f"s{index}" for index in range(selects))]
    return source + "".join(f'[select.{name}]\ninput = "{before}"\n' for before, name in zip(names, names[1:])) + sink(names[-1])


def wide(columns):
    return f'[source.in]\ntype = "stdin"\ncolumns = {[f"c{index} int" for index in range(columns)]}\n'


class LimitsTest(WeirTest):
    def setUp(self):
        super().setUp()
        self.write("in.csv", ROWS)

    def holds(self, limit, job_of, words, command="check"):
        with self.subTest(words):
            self.weir(command, self.write("job.toml", job_of(limit)))
            self.assertIn(words, self.weir("check", self.write("job.toml", job_of(limit + 1)), expect=2).stderr)

    def test_job_files(self):
        plain = SOURCE + sink("in")
        self.holds(4 * MIB, lambda size: plain.ljust(size, "#"), "at most 4 MiB")
        self.holds(32, lambda depth: plain + "[[test]]\nexpect.in = " + "[" * depth + "]" * depth, "at most 32 deep")
        self.holds(10_000, lambda steps: chain(steps - 2), "at most 10000 steps")
        self.holds(128, lambda size: SOURCE + sink("in", "x" * size), "at most 128 bytes")
        self.holds(10_000, lambda columns: wide(columns) + sink("in"), "at most 10000 columns")
        self.holds(100, lambda steps: chain(steps - 2, wide(10_000)), "at most 1000000 columns in all")
        self.holds(1000, lambda nodes: plain + "[nodes]\n" + "".join(f'n{n} = "127.0.0.1:{n + 1}"\n' for n in range(nodes)), "at most 1000 nodes")
        self.holds(1000, lambda years: window(f'type = "tumble"\nsize = "{years}y"'), "at most 1000 years", "run")
        self.holds(10**6, lambda size: window(f'type = "hop"\nsize = "{size}s"\nslide = "1s"'), "the limit is 1000000")
        self.holds(10**6, lambda fill: window(f'type = "tumble"\nsize = "1s"\nfill = "{fill}s"'), "the limit is 1000000")

    def test_variables(self):
        job = self.write("job.toml", select("'" + "${V}" * 64 + "'"))
        self.weir("check", job, env={"V": "x" * 65_536})
        self.assertIn("at most 4 MiB", self.weir("check", job, env={"V": "x" * 65_537}, expect=2).stderr)

    def test_a_windows_bounds_count_as_columns(self):
        def job_of(keys):
            return wide(10_000) + (f'[window.w]\ninput = "in"\ntype = "tumble"\nsize = "1m"\ntime = "processing"\n'
                                   f'key = {[f"c{index}" for index in range(keys)]}\n{sink("w")}')

        self.holds(9998, job_of, "at most 10000 columns")

    def test_expressions_and_queries(self):
        self.holds(200, lambda depth: select("abs(" * depth + "a" + ")" * depth), "more than 200 deep", "run")
        self.holds(1000, lambda operators: select("a" + " + a" * operators), "more than 1000 operators", "run")
        self.holds(200, lambda depth: query("SELECT * FROM (" * depth + "SELECT * FROM `in`" + ")" * depth), "more than 200 deep", "run")
        self.holds(MIB // 4, lambda size: query("SELECT * FROM `in`".ljust(size)), "at most 262144 bytes")
        self.holds(100, lambda size: query("SELECT * FROM HOP(TABLE `in`, DESCRIPTOR(ts), "
                                           f"INTERVAL '1' SECOND, INTERVAL '{size}' SECOND)"), "the limit is 100", "run")

    def test_the_greatest_parallelism_in_two_steps_in_a_row(self):
        self.write("in.csv", "a,ts\n" + "".join(f"{a % 50},2024-01-01 00:00:00\n" for a in range(100)))
        job = self.write("job.toml", f'{SOURCE}[dedup.d]\ninput = "in"\nkey = ["a"]\n[window.w]\ninput = "d"\ntype = "tumble"\n'
                                     f'size = "1m"\nkey = ["a % 2"]\naggregate = ["count(*)"]\n{sink("w")}')
        rows = self.weir("run", "--parallelism", 1024, job).stdout.split()[1:]
        self.assertEqual(sorted(row.split(",")[2:] for row in rows), [["0", "25"], ["1", "25"]])
        self.assertIn("from 1 to 1024", self.weir("run", "--parallelism", 1025, job, expect=2).stderr)

    def test_titles_and_fields(self):
        job = self.write("job.toml", SOURCE + sink("in"))
        for text, refusal in (("Title\n" * 100 + ROWS, None), ("Title\n" * 101 + ROWS, "at most 100 lines"),
                              ("a,ts" + "," * 999_998 + "\n1,2024-01-01\n", None),
                              ("a,ts" + "," * 999_999 + "\n", "in.csv:1: the first record has more fields than the limit of 1000000"),
                              (ROWS + "1" + "," * 10**6 + "\n", "in.csv:3: the record has more fields than the limit of 1000000")):
            self.write("in.csv", text)
            self.assertIn(refusal or "1 row in", self.weir("run", job, expect=1 if refusal else 0).stderr)

    @unittest.skipIf(SANITIZED, "ten million timers take minutes under a sanitizer")
    def test_timers_of_a_test(self):
        job = window('type = "tumble"\nsize = "1ms"\ntime = "processing"') + '[[test]]\nadvance = "1d"\nexpect.w = []\n'
        self.assertIn("at most 10000000 timers", self.weir("test", self.write("job.toml", job), expect=1).stdout)

    @unittest.skipIf(SANITIZED, "a sanitizer can't start under a limit on memory")
    def test_a_job_that_can_start_no_more_threads_says_so(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_STACK, (8 * MIB, 8 * MIB))
            resource.setrlimit(resource.RLIMIT_DATA, (4096 * MIB, 4096 * MIB))

        job = self.write("job.toml", SOURCE + "".join(sink("in", f"out{index}") for index in range(600)))
        done = subprocess.run([WEIR, "run", job], capture_output=True, text=True, env=self.environment(), timeout=DEADLINE, preexec_fn=limit)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("can't start a thread", done.stderr)
