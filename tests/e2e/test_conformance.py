"""Every case in tests/cases gives its expected rows, at several parallelisms and batch sizes."""
import unittest

from conformance import case_jobs, fault
from harness import WEIR, WeirTest


class Conformance(WeirTest):
    def test_every_case(self):
        jobs = case_jobs()
        self.assertTrue(jobs)
        for job in jobs:
            with self.subTest(job.parent.name):
                self.assertIsNone(fault(WEIR, job, env=self.environment()))


if __name__ == "__main__":
    unittest.main()
