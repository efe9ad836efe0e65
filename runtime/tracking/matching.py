"""Gives boxes to tracks: by motion and colour, and by embeddings where those leave doubt."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import lap
import numpy as np

from qareid.runtime.tracking.appearance import Strangers
from qareid.runtime.tracking.boxes import overlaps
from qareid.runtime.tracking.kalman import course_odds
from qareid.runtime.tracking.track import Track
from qareid.runtime.tracking.views import View

# Log odds
CONTINUITY = 5.0  # that a box is someone already followed. More joins boxes that lie further from their course.
UNCONFIRMED = 2.0  # against a track that may be a slip
CLOSE = 3.0  # a rival within this makes a match ambiguous
HOPELESS = -3.0  # no embedding lifts a pair from below this
RECOGNISED = 0.5  # the least appearance with which a doubted track goes on. More cuts more.
CHANGED = -2.0  # appearance that cuts any track
WEAK_FIT = 5.0  # the least for a weak box, which no embedding vouches for
FORBIDDEN = -100.0
AWAY = 0.95  # seconds unseen, after which only an embedding can recognise someone
SHARED = 0.3  # of a box


class Match(NamedTuple):
    track: Track
    view: View
    is_contested: bool


def best_pairs(odds: np.ndarray) -> list[tuple[int, int]]:
    """The assignment with the highest sum, in which a row or column stays alone rather than score below zero."""
    columns = lap.lapjv(odds.max() + 1 - odds, extend_cost=True, cost_limit=odds.max() + 1)[1]
    return [(row, int(column)) for row, column in enumerate(columns) if column >= 0]


def matches_by(odds: np.ndarray, tracks: list[Track], views: list[View]) -> list[Match]:
    """A match is contested if another track fits the box, or another box the track, nearly as well."""
    by_track, by_view, matches = odds.tolist(), odds.T.tolist(), []
    for row, column in best_pairs(odds):
        bar = max(0, by_track[row][column] - CLOSE)
        is_contested = any(sum(each > bar for each in rivals) > 1 for rivals in (by_track[row], by_view[column]))
        matches.append(Match(tracks[row], views[column], is_contested))
    return matches


def motion_odds(tracks: list[Track], views: list[View]) -> np.ndarray:
    """Tracks x views."""
    priors = [[CONTINUITY - UNCONFIRMED * (not track.key)] for track in tracks]
    return course_odds([track.kalman for track in tracks], [view.box for view in views]) + priors


def with_looks(
    motion: np.ndarray, tracks: list[Track], views: list[View], strangers: Strangers, cutting: bool = False
) -> np.ndarray:
    """With `cutting`, a clear view that does not look like the person is forbidden, wherever it is."""
    odds = motion.copy()
    for row, column in np.argwhere(odds > 2 * HOPELESS).tolist():
        track, view = tracks[row], views[column]
        looks = track.looks.log_odds(view, strangers, is_return=cutting and view.place.clock - track.seen > AWAY)
        least = RECOGNISED if track.is_doubted(view.place.clock) else CHANGED
        odds[row, column] += FORBIDDEN if cutting and view.is_clear and looks < least else looks
    return odds


def shared(matches: list[Match], tracks: list[Track]) -> list[bool]:
    """For each match, whether someone who has no sure box of their own is expected in its box."""
    seen = {match.track for match in matches if match.view.is_sure}
    hidden = [track for track in tracks if track.key and track not in seen]
    if not matches or not hidden:
        return [False] * len(matches)
    boxes, haunts = np.array([match.view.box for match in matches]), np.array([track.haunt for track in hidden])
    covered = overlaps(boxes, haunts)[1]
    have_met = [[track is not other and track.born <= other.seen for other in hidden] for track, _, _ in matches]
    return ((covered > SHARED) & have_met).any(1).tolist()


def match_sure(
    tracks: list[Track], views: list[View], strangers: Strangers, embed: Callable[[Iterable[View]], None]
) -> list[Match]:
    if not tracks or not views:
        return []
    motion = motion_odds(tracks, views)
    guesses = matches_by(with_looks(motion, tracks, views, strangers), tracks, views)
    easy = {view for track, view, is_contested in guesses if not is_contested and not track.needs_sample(view)}
    embed(view for view in views if view not in easy)
    return matches_by(with_looks(motion, tracks, views, strangers, cutting=True), tracks, views)


def match_weak(tracks: list[Track], views: list[View], strangers: Strangers) -> list[Match]:
    """A weak box is often someone half hidden, and as often nobody. It continues a track only on its course."""
    if not tracks or not views:
        return []
    odds = with_looks(motion_odds(tracks, views), tracks, views, strangers, cutting=True)
    return matches_by(odds - WEAK_FIT, tracks, views)
