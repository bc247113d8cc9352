from dataclasses import replace

import numpy as np

from veinkit.synthesis import Finger, Pose, Sensor, render_finger

FINGER = Finger.generate(np.random.default_rng(0))
SENSOR = Sensor.generate(np.random.default_rng(1))
FRAME_HEIGHT, FRAME_WIDTH = SENSOR.shape


def render_pose(pose):
    return render_finger(np.random.default_rng(2), FINGER, SENSOR, pose)


def compute_centroid_mm(sample):
    centroid_row = np.average(np.arange(FRAME_HEIGHT), weights=sample.mask.sum(1))
    return centroid_row * SENSOR.field_of_view[0] / FRAME_HEIGHT


def test_mask_follows_a_transverse_shift():
    centered = render_pose(Pose())
    shifted = render_pose(Pose(transverse_shift=2))
    assert abs(compute_centroid_mm(shifted) - compute_centroid_mm(centered) - 2) < 0.1


def test_roll_moves_a_vein_around_the_finger():
    empty_layer = np.zeros_like(FINGER.absorption_layers[1])
    vein_layer = empty_layer.copy()
    vein_layer[len(vein_layer) // 2 - 1 : len(vein_layer) // 2 + 2] = 10
    finger = replace(FINGER, absorption_layers=(empty_layer, vein_layer, empty_layer, empty_layer))

    def locate_vein_mm(pose):
        sample = render_finger(np.random.default_rng(2), finger, SENSOR, pose)
        column = np.where(sample.mask > 0.99, sample.frame, 255)[:, FRAME_WIDTH // 2]
        return column.argmin() * SENSOR.field_of_view[0] / FRAME_HEIGHT

    # A finger's radius is 7 to 10 mm.
    assert 1.7 < abs(locate_vein_mm(Pose(roll=0.3)) - locate_vein_mm(Pose())) < 3.2
