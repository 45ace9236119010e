import subprocess
import sys

import pytest

from nearkin import scratch


def test_the_lesson_needs_no_library():
    code = "import sys, nearkin.scratch; print([name for name in ('numpy', 'numba', 'polars') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_equally_close_rows_come_in_order_and_a_tied_vote_goes_to_the_closer():
    found = scratch.nearest([[9], [1], [-1], [0.1]], ["cat", "cat", "cat", "dog"], [0], 3)
    assert [neighbour.row for neighbour in found] == [3, 1, 2]
    assert (scratch.vote(found[:2]), scratch.vote(found)) == ("dog", "cat")


def test_a_file_is_read_without_its_id_column(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,size\n1,2.5,S\n\n2,3,L\n")
    assert scratch.read_csv(tmp_path / "a.csv", skip=1) == ([[2.5], [3.0]], ["S", "L"])


def test_too_large_a_k_is_refused():
    with pytest.raises(ValueError, match="between 1 and"):
        scratch.nearest([[0]], ["a"], [0], 2)
