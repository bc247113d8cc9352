import itertools

from veinkit.core.concurrency import map_threads


def test_results_are_ordered_and_items_are_consumed_lazily():
    items = itertools.count()
    results = map_threads(lambda item: 2 * item, items, 3)
    assert list(itertools.islice(results, 20)) == list(range(0, 40, 2))
    results.close()
    assert next(items) <= 20 + 2 * 3
