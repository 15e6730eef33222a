from benchmarks.comparisons import coverage_of


def test_paired_intervals_cover_the_truth_with_repeated_entities():
    by_card = coverage_of(cards=200, stolen=0.2, runs=120, by_card=True)
    by_row = coverage_of(cards=200, stolen=0.2, runs=50, by_card=False)
    assert min(by_card.values()) >= 0.9
    assert sum(by_card.values()) / len(by_card) < 0.99
    assert by_row["ROC AUC difference"] < 0.88
