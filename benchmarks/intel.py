"""The peer of `clip.py`: Intel's detector on every frame of a video, and its encoder on the people of every fifth.

python benchmarks/intel.py VIDEO 0013.xml 0277.xml LATENCY|THROUGHPUT

It tracks nobody and stores nothing. With THROUGHPUT it decodes while both models run on all cores.
"""

import os
import sys

import av
import cv2
import numpy as np

sys.modules["openvino_telemetry"] = None  # OpenVINO then uses a stub that sends nothing
import openvino  # noqa: E402

SURE, ENCODE_EVERY = 0.5, 5


def compiled(path: str, mode: str) -> tuple[openvino.CompiledModel, tuple[int, int]]:
    """A model that takes uint8 pictures as they are, and their width and height."""
    model = openvino.Core().read_model(path)
    height, width = list(model.input().shape)[2:]
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    return openvino.Core().compile_model(steps.build(), "CPU", {"PERFORMANCE_HINT": mode}), (width, height)


def main(video: str, detector_path: str, encoder_path: str, mode: str) -> None:
    (detector, frame_size), (encoder, crop_size) = compiled(detector_path, mode), compiled(encoder_path, mode)
    detecting, encoding = openvino.AsyncInferQueue(detector), openvino.AsyncInferQueue(encoder)
    crops, embeddings = [], []

    def cut(request: openvino.InferRequest, numbered: tuple[int, np.ndarray]) -> None:
        number, image = numbered
        rows = request.get_output_tensor().data[0, 0]
        boxes = (rows[rows[:, 2] >= SURE, 3:].clip(0, 1) * (image.shape[1::-1] * 2)).astype(int)
        if number % ENCODE_EVERY == 0:
            crops.extend(image[top:bottom, left:right] for left, top, right, bottom in boxes)

    def encode_crops() -> None:
        while crops:
            encoding.start_async(cv2.resize(crops.pop(), crop_size)[None])

    detecting.set_callback(cut)
    encoding.set_callback(lambda request, _: embeddings.append(request.get_output_tensor().data.copy()))
    converter = av.video.reformatter.VideoReformatter()
    with av.open(video) as container:
        for number, frame in enumerate(container.decode(video=0)):
            image = converter.reformat(frame, format="bgr24").to_ndarray()
            detecting.start_async(cv2.resize(image, frame_size)[None], (number, image))
            encode_crops()
    detecting.wait_all()
    encode_crops()
    encoding.wait_all()
    print(len(embeddings), flush=True)
    os._exit(0)  # OpenVINO can hang as it takes down a queue with callbacks


if __name__ == "__main__":
    main(*sys.argv[1:])
