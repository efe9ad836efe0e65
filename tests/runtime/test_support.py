import io
import sys
import time
from contextlib import closing

import pytest

from qareid.runtime.support import progress
from qareid.runtime.support.background import ahead
from qareid.runtime.support.cores import on_all_cores


def test_results_keep_their_order_and_jobs_may_share_out_jobs():
    assert on_all_cores(lambda n: sum(on_all_cores(abs, range(n))), range(60)) == [sum(range(n)) for n in range(60)]
    assert on_all_cores(abs, []) == []


@pytest.mark.parametrize("bad", [0, 1, 2])
def test_an_error_in_any_thread_stops_the_rest(bad):
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.005)
        return 1 / (number - bad)

    with pytest.raises(ZeroDivisionError):
        on_all_cores(work, range(10_000))
    assert len(started) < 5000


def test_the_bar_is_shown_on_a_terminal_only(monkeypatch):
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", stderr := io.StringIO())
        monkeypatch.setenv("TTY_COMPATIBLE", "1"), monkeypatch.setenv("TERM", "xterm")
        stderr.isatty = is_terminal.__bool__
        assert list(progress.progress("abcd", "Reading")) == list("abcd")
        assert ("75%" in stderr.getvalue()) == is_terminal


def test_streams_that_run_ahead_keep_their_order_and_end_with_their_reader():
    def count(start, made):
        for number in range(start, start + 100):
            made.append(number)
            yield 1 / (number - 999)

    assert list(ahead((count(100 * n, []) for n in range(5)), 3, 4)) == [1 / (n - 999) for n in range(500)]
    with closing(ahead((count(100 * n, made := []) for n in range(5)), 2, 4)) as items:
        next(items)
    assert len(made) <= 6
    with pytest.raises(ZeroDivisionError):
        list(ahead([count(0, []), count(950, [])], 2, 4))
