"""Estimate a duplicate search of ten million fingers from the measured rates of its steps."""

import os
from pathlib import Path

from timing import format_duration, measure_median_seconds

import veinkit
from veinkit.gallery.duplicates import MAX_TILE_REFERENCES, MIN_TILE_CANDIDATES, load_captures, search_tile

ESTIMATED_FINGER_COUNT = 10_000_000
PROBE_COUNT = 800
TRANSFERRED_TILE_COUNT = 5
SEARCH_THRESHOLD = 100
SECONDS_PER_DAY = 86_400


def estimate_duplicate_search(gallery_path: Path) -> str:
    """Return the estimate as a paragraph, measured on a one-worker cluster on loopback.

    The gallery at `gallery_path` must have at least `MAX_TILE_REFERENCES + PROBE_COUNT` fingers.
    """
    from distributed import LocalCluster

    from veinkit.methods.cluster import Cluster

    with (
        veinkit.Gallery.open(gallery_path, threads=1) as gallery,
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as local_cluster,
        Cluster(local_cluster.scheduler_address) as executor,
    ):
        references = load_captures(gallery, 1, MAX_TILE_REFERENCES)
        probes = load_captures(gallery, MAX_TILE_REFERENCES + 1, MAX_TILE_REFERENCES + PROBE_COUNT)

        def search_one_tile(_: int) -> None:
            tile = (probes, references, MIN_TILE_CANDIDATES, SEARCH_THRESHOLD)
            list(executor.map(search_tile, gallery.recognizer, [tile]))

        def transfer_tiles(_: int) -> None:
            """Read full tiles and send them to a job that does no work."""
            tiles = (
                (load_captures(gallery, 1, MAX_TILE_REFERENCES), references)
                for _ in range(TRANSFERRED_TILE_COUNT)
            )
            list(executor.map(lambda *_: os.getpid(), gallery.recognizer, tiles))

        pair_seconds = measure_median_seconds(search_one_tile, range(2)) / (PROBE_COUNT * MAX_TILE_REFERENCES)
        transfer_seconds = measure_median_seconds(transfer_tiles, range(2)) / TRANSFERRED_TILE_COUNT

    pair_count = ESTIMATED_FINGER_COUNT**2 / 2
    core_days = pair_seconds * pair_count / SECONDS_PER_DAY
    core_count = pair_seconds * MAX_TILE_REFERENCES**2 / transfer_seconds
    return (
        f"On a Dask worker, `duplicates` takes {format_duration(pair_seconds)} per pair. Ten million fingers "
        f"with one capture each form {pair_count / 1e12:.0f} trillion pairs, or {core_days:,.0f} core-days. "
        f"Reading and sending a tile takes {format_duration(transfer_seconds)} on loopback, so one client "
        f"can saturate about {core_count:.0f} cores, and would need about {core_days / core_count:.0f} days. "
        "Three captures per finger take nine times as long. "
        "This is an estimate: no cluster of several machines was tested."
    )
