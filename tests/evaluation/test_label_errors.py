def test_swapped_captures_are_reported_and_remain_in_the_metrics(evaluate_default, mutable_dataset):
    first_path = mutable_dataset / "001/left-index/1-01.png"
    second_path = mutable_dataset / "002/left-index/2-02.png"
    first_image = first_path.read_bytes()
    first_path.write_bytes(second_path.read_bytes())
    second_path.write_bytes(first_image)

    summary = evaluate_default(mutable_dataset).to_dict()
    assert summary["suspect_labels"] == [
        {"name": "001/left-index/1-01.png", "label": "001/left-index", "looks_like": "002/left-index"},
        {"name": "002/left-index/2-02.png", "label": "002/left-index", "looks_like": "001/left-index"},
    ]
    assert summary["genuine_pairs"] == 24 * 6
