import math
import re

import pytest

from veinkit.core.errors import BundleError
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.methods.default.method import Default


def test_default_config_equals_the_manifest_of_generation_1():
    assert ElasticMatcherConfig().to_manifest() == Default.ready().matching


@pytest.mark.parametrize(
    "settings",
    [
        {"least_likeness": None, "second_glance": None, "slip_cost": None},
        {"least_likeness": 2.0},
        {"second_look": 2.0},
        {"second_look": math.inf, "second_glance": 99},
        {"second_look": -1, "second_glance": 0},
        {"across_cost": 0.1, "along_cost": 0, "unlike_share": 1},
        {"stretches": [-1 / 3], "lengthenings": [4 / 9]},
        {"window": 24, "farthest": 24},
    ],
)
def test_boundary_values_are_accepted_and_serialized_unchanged(settings):
    config = ElasticMatcherConfig.from_manifest(settings, "matching")
    assert config.to_manifest() == ElasticMatcherConfig().to_manifest() | settings


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("across_cost", 0.2),
        ("along_cost", -0.001),
        ("emphasis", 1.5),
        ("spread_power", 3),
        ("slip_cost", 2),
        ("farthest", 25),
        ("stretches", []),
        ("lengthenings", []),
        ("lengthening_cost", 0.2),
        ("overlap_power", 1.5),
        ("least_overlap", 0),
        ("second_look", -2),
        ("second_look", math.nan),
        ("glance_reach", 19),
        ("second_glance", -2),
        ("second_glance", math.nan),
        ("least_likeness", 19.8),
        ("unlike_share", 4),
        ("window", -1),
        ("window", 2.5),
        ("misspelled_key", 1),
    ],
)
def test_invalid_setting_is_rejected_with_its_key_and_value(key, value):
    with pytest.raises(BundleError, match=re.escape(f"matching.{key} = {value}")):
        ElasticMatcherConfig.from_manifest({key: value}, "matching")


@pytest.mark.parametrize(("key", "scale"), [("stretches", 0.34), ("lengthenings", -0.45)])
def test_excessive_scale_is_rejected_with_its_index_and_value(key, scale):
    with pytest.raises(BundleError, match=re.escape(f"matching.{key}.1 = {scale}")):
        ElasticMatcherConfig.from_manifest({key: [0, scale]}, "matching")


def test_search_radius_above_the_maximum_shift_is_rejected_with_both_values():
    with pytest.raises(BundleError, match=r'search_radius .*"window"\) = 5 .*"farthest"\) = 4'):
        ElasticMatcherConfig.from_manifest({"farthest": 4}, "matching")
