"""Jobs of one source and one sink, for the tests of sinks."""
import json
import random

from harness import WeirTest, step_of

FILE = 'type = "file"\npath = "in.csv"'
FOLLOW = FILE + "\nfollow = true"
STDIN = 'type = "stdin"\nformat = "csv"'
LATEST = 'key = ["k"]\nkeep = "last"\nemit = "changes"'


def numbers(first, end):
    return "".join(f"{n}\n" for n in range(first, end))


class SinkTest(WeirTest):
    def flow(self, source, sink, columns=("n int",), dedup=None, job=""):
        middle = f'[dedup.latest]\ninput = "in"\n{dedup}' if dedup else ""
        return self.job(f'[job]\ncheckpoint_interval = "30ms"\n{job}\n[source.in]\n{source}\ncolumns = {json.dumps(columns)}\n'
                        f'{middle}\n[sink.out]\ninput = "{"latest" if dedup else "in"}"\n{sink}\n')

    def append(self, text):
        with open(self.dir / "in.csv", "a") as file:
            file.write(text)

    def wait_for_trouble(self, running, words):
        running.wait_for_status(lambda status: words in (step_of(status, "out")["trouble"] or ""), f"trouble with {words}")

    def check_kills(self, sink, written):
        """Kills the job just after rows come, again and again. `written` gives the numbers in the output."""
        chance = random.Random(7)
        self.append("n\n")
        job = self.flow(FOLLOW, sink)
        total = 0
        for _ in range(8):
            running = self.start(job)
            for _ in range(chance.randint(1, 3)):
                self.append(numbers(total, total := total + chance.randint(1, 3000)))
                for _ in range(chance.randint(0, 6)):
                    running.status()
            running.kill()
        self.start(job).stop("--drain")
        self.assertEqual(written(), list(range(total)))
