from pathlib import Path

import pandas as pd

from relayloop.common.csv_writer import write_csv


def test_formulas_are_escaped_in_every_type_of_column_and_the_table_is_unchanged():
    table = pd.DataFrame(
        {
            "=text": ["=A1", "-1.5", None],
            "mixed": [-1, "@x", None],
            "category": pd.Categorical(["+x", "y", None]),
            "number": [-0.1, 1e-7, float("nan")],
            "count": pd.array([-3, 4, None], "Int64"),
            "flag": [True, False, True],
        },
        index=[7, 7, 2],
    )
    original = table.copy()
    write_csv(table, Path("table.csv"))
    assert Path("table.csv").read_text().splitlines() == [
        "'=text,mixed,category,number,count,flag",
        "'=A1,-1,'+x,-0.1,-3,True",
        "-1.5,'@x,y,1e-07,4,False",
        ",,,,,True",
    ]
    pd.testing.assert_frame_equal(table, original)
