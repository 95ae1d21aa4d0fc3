from relayloop.train import OBJECTIVES


def test_view_counts_match_table_3():
    view_counts = {name: len(objective.views) for name, objective in OBJECTIVES.items()}
    assert view_counts == {
        "task-only": 7,
        "pair-invariance": 11,
        "no-order": 13,
        "lqet": 13,
        "all-views": 13,
        "reading": 0,
    }
