"""`stepgraph pack` with banks, uses and gaps."""

import unittest

from program import Program

BUFFERS = "id,lower,upper,size,uses\na,0,2,64,1\nb,1,3,48,9\nc,1,2,32,\n"


class Pack(Program):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "b.csv").write_text(BUFFERS)

    def test_the_most_used_bytes_go_in_the_fastest_bank(self) -> None:
        banks = ["--bank", 64, "--bank", 40]
        done = self.call("pack", *banks, "b.csv")
        self.assertEqual(
            done.stdout,
            "id,lower,upper,size,uses,offset,bank\na,0,2,64,1,0,2\nb,1,3,48,9,0,0\nc,1,2,32,,0,1\n",
        )
        self.assertIn("bank 1 needs 32 bytes of its 40", done.stderr)
        report = self.report("pack", "b.csv", *banks)
        self.assertEqual((report["bank_bytes"], report["banks"]), ([48, 32, 64], [2, 0, 1]))
        (self.folder / "o.csv").write_text(done.stdout)
        self.assertEqual(self.call("pack", "o.csv", *banks).stdout, done.stdout)
        self.assertIn('"a" is in bank 2', self.call("pack", "o.csv", status=2).stderr)

    def test_a_fit_counts_for_more_than_uses(self) -> None:
        report = self.report("pack", "b.csv", "--bank", 64, "--capacity", 80)
        self.assertEqual(report["banks"], [0, 1, 1])
        done = self.call("pack", "b.csv", "--bank", 64, "--capacity", 79, status=1)
        self.assertIn("bank 1 needs 80 bytes, over its 79", done.stderr)

    def test_an_offset_with_no_bank_is_in_the_first(self) -> None:
        self.call("pack", "b.csv", "--output", "o.csv")
        self.assertIn(
            "Empty the offsets", self.call("pack", "o.csv", "--bank", 64, status=1).stderr
        )

    def test_a_gap_is_filled(self) -> None:
        (self.folder / "g.csv").write_text("id,lower,upper,size,gaps\na,0,9,8,2-5\nb,2,5,8,\n")
        self.assertEqual(self.report("pack", "g.csv")["arena_bytes"], 8)


if __name__ == "__main__":
    unittest.main()
