"""Reading frames from a camera."""

import cv2

from veinkit.terminal import camera


def test_reading_resumes_after_the_camera_reconnects(monkeypatch, frames, write_video):
    video_path = write_video(frames[:2], "two-frames.mkv")
    devices = iter([cv2.VideoCapture(video_path), cv2.VideoCapture(), cv2.VideoCapture(video_path)])
    monkeypatch.setattr(camera, "_open_device", lambda device: next(devices))
    monkeypatch.setattr(camera, "RECONNECT_INTERVAL_SECONDS", 0)
    notifications = []
    stream = camera.read_frames("0", on_disconnect=lambda: notifications.append("disconnected"))
    assert [next(stream).shape[1] for _ in range(4)] == [frames[0].shape[1]] * 4
    assert notifications == ["disconnected"]
