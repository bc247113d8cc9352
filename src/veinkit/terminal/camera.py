"""Read frames from a camera, a video file or an MJPEG pipe."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from veinkit.core.errors import VeinkitError

RECONNECT_INTERVAL_SECONDS = 1.0
STDIN_DEVICE = "-"
FFMPEG_OPTIONS_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
FFMPEG_LOG_LEVEL_QUIET = "-8"


def read_frames(device: str, *, on_disconnect: Callable[[], None] | None = None) -> Iterator[np.ndarray]:
    """Yield the frames of `device`. A file or a pipe ends the iteration at its end; a camera never does.

    Args:
        device: A camera's index or path, a video file, or "-" for MJPEG on standard input.
        on_disconnect: Called when a camera disconnects. Reading resumes after it has reconnected.

    Yields:
        RGB frames of shape (height, width, 3), or grayscale frames of shape (height, width).

    Raises:
        VeinkitError: `device` cannot be opened, or a camera disconnects and `on_disconnect` is None.
    """
    is_camera = device.isdecimal() or Path(device).is_char_device()
    video = _open_device(device)
    try:
        if not video.isOpened():
            raise VeinkitError(
                f"{device}: cannot be opened as a camera, video file or MJPEG stream. "
                "Check the device's index or path."
            )
        while True:
            yield from _decode_frames(video)
            if not is_camera:
                return
            if on_disconnect is None:
                raise VeinkitError(f"{device}: the camera has disconnected. Check its cable.")
            on_disconnect()
            video.release()
            while not video.isOpened():
                time.sleep(RECONNECT_INTERVAL_SECONDS)
                video = _open_device(device)
    finally:
        video.release()


def _decode_frames(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while True:
        has_frame, frame = video.read()
        if not has_frame:
            return
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if frame.ndim == 3 else frame


def _open_device(device: str) -> cv2.VideoCapture:
    """Return a reader of `device`. On failure, its `isOpened()` is False."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", FFMPEG_LOG_LEVEL_QUIET)
    if device.isdecimal():
        return cv2.VideoCapture(int(device))
    if device == STDIN_DEVICE:
        return _open_stdin_stream()
    if Path(device).exists():
        return cv2.VideoCapture(str(Path(device).absolute()))
    return cv2.VideoCapture()


def _open_stdin_stream() -> cv2.VideoCapture:
    # By default, FFmpeg buffers seconds of the stream before the first frame, and times out during a pause.
    os.environ[FFMPEG_OPTIONS_VARIABLE] = "input_format;mjpeg|probesize;32|analyzeduration;1"
    properties = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: 0,  # 0 disables the timeout.
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: 0,
        cv2.CAP_PROP_N_THREADS: 1,
    }
    try:
        return cv2.VideoCapture("pipe:0", cv2.CAP_FFMPEG, list(chain.from_iterable(properties.items())))
    finally:
        del os.environ[FFMPEG_OPTIONS_VARIABLE]
