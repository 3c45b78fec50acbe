"""Real files, byte for byte as they were published."""

import pytest

ADULT = (
    "--columns age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,class"
)
MUSHROOM = "--columns class," + ",".join(f"f{number}" for number in range(1, 23))
TELCO_BOOK = "WA_Fn-UseC_-Telco-Customer-Churn.xlsx"


@pytest.mark.parametrize(
    ("name", "options", "rows", "columns"),
    [
        ("adult.data", ADULT, 32561, 15),
        ("adult.test", ADULT, 16281, 15),
        ("agaricus-lepiota.data", MUSHROOM, 8124, 23),
        ("bank.csv", "", 4521, 17),
        ("Telco-Customer-Churn.csv", "", 7043, 21),
        (TELCO_BOOK, "", 7043, 21),
        ("titanic3.xls", "", 1309, 14),
        ("syukujitsu.csv", "--encoding cp932", 1067, 2),
    ],
    ids=lambda value: value if "." in str(value) else "",
)
def test_a_file_loads_whole_and_asks_for_the_option_that_it_needs(sh, datasets, name, options, rows, columns):
    load = f"load t '{datasets / 'wild' / name}'"
    if options:
        assert options.split()[0] in sh(load, code=1).stderr
    sh(f"{load} {options}")
    records = sh.query("select * exclude (_nb_batch) from t")
    assert (len(records), len(records[0])) == (rows, columns)


def test_adult_is_scored_as_well_as_is_published(sh, datasets):
    sh(f"load adult '{datasets}/wild/adult.data' {ADULT} --null ?")
    sh("train adult --label class")
    scored = sh.rows(f"score adult '{datasets}/wild/adult.test' {ADULT} --null ?")
    assert len(scored) == 16281
    assert sum(row["class"] == row["prediction"] + "." for row in scored) / len(scored) >= 0.825


def test_a_workbook_scores_like_the_csv_of_the_same_table(sh, datasets):
    text, book = (datasets / "wild" / name for name in ("Telco-Customer-Churn.csv", TELCO_BOOK))
    sh(f"load telco '{text}'")
    sh("train telco --label Churn")
    assert sh.numbers(f"score telco '{book}'", "p_Yes") == sh.numbers(f"score telco '{text}'", "p_Yes")
