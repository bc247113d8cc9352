from veinkit.datasets import read_dataset
from veinkit.synthesis.dataset import write_dataset


def read_images(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.png")}


def test_seed_determines_the_images(tmp_path):
    def generate_images(seed, subject_count):
        directory = tmp_path / f"{seed}-{subject_count}"
        write_dataset(directory, subject_count=subject_count, finger_count=1, capture_count=1, seed=seed)
        return read_images(directory)

    images = generate_images(seed=5, subject_count=2)
    assert images.items() < generate_images(seed=5, subject_count=3).items()
    assert set(images.values()).isdisjoint(generate_images(seed=6, subject_count=2).values())


def test_dataset_is_labeled_and_has_no_identical_captures(synthetic_dataset):
    expected_counts = {"subjects": 12, "fingers": 24, "sessions": 2, "images": 96}
    assert read_dataset(synthetic_dataset).counts == expected_counts
    assert len(set(read_images(synthetic_dataset).values())) == 96
