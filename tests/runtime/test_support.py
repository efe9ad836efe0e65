import io
import time

import pytest
from rich.console import Console

from qareid.runtime.support import progress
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


def test_the_bar_counts_sizes(monkeypatch):
    monkeypatch.setattr(progress, "console", Console(file=io.StringIO(), force_terminal=True))
    assert list(progress.progress(iter(["a", "bc"]), "Reading", 4, len)) == ["a", "bc"]
    assert "75%" in progress.console.file.getvalue()
