"""Feeds a gallery from your own detector and Roboflow's tracker: `python examples/own_tracker.py CLIP GALLERY`.

Needs `pip install supervision && pip install --no-deps trackers`, which would otherwise bring a second OpenCV.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker

from qareid.runtime import Gallery

SECONDS_BETWEEN_CROPS = 1.0  # of one track: every crop is stored


def follow(
    clip: str, detect: Callable[[np.ndarray], sv.Detections], gallery: Gallery, camera: str, start: float
) -> None:
    """`start` is when the clip begins, in seconds since 1970."""
    rate = sv.VideoInfo.from_video_path(clip).fps
    tracker, due = ByteTrackTracker(frame_rate=rate), dict[int, float]()
    for number, bgr in enumerate(sv.get_video_frames_generator(clip)):
        frame, now = bgr[..., ::-1], start + number / rate  # qareid takes RGB
        people = tracker.update(detect(frame))
        boxes = sv.clip_boxes(people.xyxy, frame.shape[1::-1])
        for box, track in zip(boxes, people.tracker_id, strict=True):
            crop = sv.crop_image(frame, box)
            if track >= 0 and crop.size and now >= due.get(track, now):  # -1 is a track that is not yet confirmed
                gallery.add(crop, camera=camera, time=now, track=track)
                due[track] = now + SECONDS_BETWEEN_CROPS


if __name__ == "__main__":
    from qareid.runtime.tracking.detector import Detector

    detector = Detector(*sys.argv[3:])  # stands in for yours, as in sv.Detections.from_ultralytics(model(frame)[0])

    def detect(frame: np.ndarray) -> sv.Detections:
        found = detector(frame)
        return sv.Detections(found[:, :4], confidence=found[:, 4])

    with Gallery(sys.argv[2]) as gallery:
        follow(sys.argv[1], detect, gallery, camera="door", start=time.time())
        for person in gallery.people():
            print(person["person"], person["visits"], "visits")
