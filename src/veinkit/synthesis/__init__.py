"""Synthetic fingers and sensors, and the rendering of their captures."""

from veinkit.synthesis.finger import Finger
from veinkit.synthesis.pose import Pose
from veinkit.synthesis.render import SyntheticSample, render_empty_sensor, render_finger
from veinkit.synthesis.sensor import Sensor

__all__ = ["Finger", "Pose", "Sensor", "SyntheticSample", "render_empty_sensor", "render_finger"]
