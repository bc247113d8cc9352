import pytest

from veinkit import VeinkitError
from veinkit.training.published.recipes import build_recipe
from veinkit.training.run import Changes


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        (Changes(modules=2), "has no setting modules"),
        (Changes(streams=("red",)), "unknown stream 'red'"),
        (Changes(epochs=0), "epochs must be at least 1, got 0"),
        (Changes(learning_rate=-1), "learning_rate must be positive and finite, got -1"),
        (Changes(weights="random"), "--weights does not apply"),
    ],
)
def test_invalid_override_is_rejected(changes, expected_message):
    with pytest.raises(VeinkitError, match=expected_message):
        build_recipe("cnn", changes)


@pytest.mark.parametrize(
    ("method", "changes", "expected_names"),
    [
        ("cnn-cbam", Changes(), ["CnnCbam", "Softmax", None]),
        ("cnn", Changes(recipe="tuned"), ["Cnn", "SmoothedSoftmax", "posed"]),
        ("veinatnnet", Changes(), ["VeinAtnNet", "BinarySoftmax", "nine_fold"]),
        ("resnet18", Changes(), ["ResNet18", "CosFace", "posed"]),
        ("torch.nn:Flatten", Changes(), ["Flatten", "SmoothedSoftmax", "posed"]),
    ],
)
def test_settings_use_the_stored_names(method, changes, expected_names):
    settings = build_recipe(method, changes).to_dict()
    assert [settings["network"], settings["loss"], settings["augmentation"]] == expected_names
    assert settings["halved"] is False
