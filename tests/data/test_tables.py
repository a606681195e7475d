import gzip
import io

import numpy as np
import pandas as pd
import pytest
from support import rule_table

from sheffer import InputError
from sheffer.data.columns import labels_of
from sheffer.data.dataset import split_table
from sheffer.data.reading import read_table
from sheffer.flow.tables import tables_of
from sheffer.project import load_project

CLEAN = "size,mass kg,kind\n1.5,1200.25,a b\n-2,,c\n3e2,7,a b\n"


def table_of(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n") + ",,\n",
        "Weighings, January\n\n" + CLEAN,
        "Weighings,,\n,,\n" + CLEAN,
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ", ? ,"),
        CLEAN.replace("1200.25", '"1,200.25"').replace("-2", "−2"),
        CLEAN.replace("1200.25", "1\u202f200.25"),
        CLEAN.replace("-2,", "size,mass kg,kind\n-2,"),
        CLEAN.replace("size,mass kg", "SIZE,Mass  KG"),
    ],
)
def test_every_way_of_saving_reads_the_same(content, tmp_path):
    table = table_of(tmp_path, content)
    assert table.frame.shape == (3, 3)
    assert table.numbers(table.find("size")).tolist() == [1.5, -2, 300]
    np.testing.assert_array_equal(table.numbers(table.find("mass kg")), [1200.25, np.nan, 7])
    assert labels_of(table, "kind") == {"a b": 2, "c": 1}


def test_faults_far_down_a_long_file_are_found(tmp_path):
    start = "a,b\n" + "1.5,2\n" * 300_000
    assert table_of(tmp_path, start + "7 , ? \n").numbers("b")[-2:].tolist() == pytest.approx([2, np.nan], nan_ok=True)
    with pytest.raises(InputError, match="line 300002, column 'a': 'x'"):
        table_of(tmp_path, start + "x,2\n").numbers("a")
    with pytest.raises(InputError, match="line 300002: 5 cells"):
        table_of(tmp_path, start + "1,2,3,4,5\n")


def test_gzip(tmp_path):
    assert table_of(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz").frame.shape == (3, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4"),
        ("a,b,c\n1,2,3\n1,2,3\n4 5,6\n", "line 4: 2 cells"),
        ("a,b\n1,2,3,4,5\n3,4\n5,6\n", "line 2"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n1,2\n\n1O,3\n", "line 4, column 'a': '1O' is not a finite number"),
        ("a,b\n1,2\ninf,3\n", "line 3"),
        ("a;b\n1,234;1\n2,500;2\n", "could be 1234 or 1.234"),
        ("Größe,a\n1,2\n".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("aa,b\n1,2\n", "no column 'a'. Did you mean 'aa'"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        table = table_of(tmp_path, content)
        table.numbers(table.find("a"))


def test_labels_keep_their_spelling(tmp_path):
    table = table_of(tmp_path, "code,flag,answer,letter\n01,true,Yes,a\n02,false,yes ,A\n10,true,Yes,b\n")
    assert list(labels_of(table, "code")) == ["01", "02", "10"]
    assert labels_of(table, "flag") == {"false": 1, "true": 2}
    assert labels_of(table, "answer") == {"Yes": 3}
    assert list(labels_of(table, "letter")) == ["A", "a", "b"]


def split(frame, target="state", task=None, test=None):
    return split_table(read_table(frame), test, target, task, (), 0)


def test_rows_fall_in_exactly_one_part():
    data, test, _ = split(rule_table().assign(key=np.random.default_rng(0).permutation(600)))
    keys = [part.x[:, -1] for part in (data.train, data.validation, test)]
    assert [len(part) for part in keys] == [408, 72, 120]
    assert sorted(np.concatenate(keys)) == list(range(600))


def test_what_is_left_out_is_said():
    frame = rule_table().assign(id=range(600), site="north", note=[f"n{k}" for k in range(600)])
    frame.loc[599, "state"] = None
    data, _, notes = split(frame)
    assert [column.name for column in data.features] == ["heat", "load", "noise"]
    assert all(any(word in note for note in notes) for word in ("1 row(s)", "'id'", "'site'", "'note'"))


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        ([0, 1, 2], None, 3),
        ([0, 1, 2], "regress", 0),
        ([0.5, 1.5, 2.5], None, 0),
        ([0.5, 1.5, 2.5], "classify", 3),
        (range(100), None, 0),
    ],
)
def test_the_target_decides_the_task(values, task, classes):
    data, _, _ = split(rule_table().assign(state=np.resize(values, 600)), task=task)
    assert len(data.target.labels or ()) == classes


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (rule_table().assign(state="ok"), "only one value, 'ok'"),
        (rule_table().assign(state=2.5), "only one value"),
        (rule_table().assign(load=[f"{k} kg" for k in range(600)]), "'0 kg' is not a finite number"),
        (rule_table(4), "at least 10"),
        (rule_table().assign(state=[f"c{k}" for k in range(600)]), "600 classes"),
        (pd.DataFrame({"state": ["a", "b"] * 20}), "no column to learn"),
        (rule_table().astype(str).replace({"heat": {"6.37": "6.3.7"}}), "row 0, column 'heat'"),
    ],
)
def test_a_table_that_cannot_be_learnt_from(frame, message):
    with pytest.raises(InputError, match=message):
        split(frame)


@pytest.mark.parametrize("target", ["level", "state"])
def test_a_groups_rows_stay_together_however_it_is_spelt(target):
    runs = np.repeat(np.arange(20), 15)
    names = [f"{'Run' if row % 2 else ' run'} {run}" for row, run in enumerate(runs)]
    frame = pd.DataFrame(
        {"trial": names, "x": runs + 0.5, "level": np.arange(300) / 7, "state": np.where(runs % 5, "a", "b")}
    )
    data, test, _ = split_table(read_table(frame[["trial", "x", target]]), None, target, None, (), 0, "TRIAL")
    parts = [set(rows.x[:, 0]) for rows in (data.train, data.validation, test)]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 20 and 3 <= len(parts[2]) <= 5
    assert [column.name for column in data.features] == ["x"] and len(set(data.train.y)) > 1


@pytest.mark.parametrize(
    ("trials", "targets", "message"),
    [
        ("ab", "y", "too few groups"),
        (["a", "b", "c", None], "y", "has no group"),
        ("abcd", ["y", "trial"], "all be quantities"),
    ],
)
def test_bad_groups_and_targets_are_named(trials, targets, message):
    frame = pd.DataFrame(
        {"trial": list(trials) * (40 // len(trials)), "x": np.arange(40.0) % 7, "y": np.arange(40) / 3}
    )
    with pytest.raises(InputError, match=message):
        split_table(read_table(frame), None, targets, None, (), 0, "trial")


def test_workbooks_and_parquet_read_as_the_csv_does(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame.set_index("size").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame([["Weighings, January"]]).to_excel(book, sheet_name="Data", header=False, index=False)
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
        frame[:1].to_excel(book, sheet_name="Notes")
    for name in ("t.parquet", "t.xlsx#data"):
        table = read_table(tmp_path / name)
        assert sorted(table.frame.columns) == ["kind", "mass kg", "size"]
        np.testing.assert_array_equal([table.numbers("size"), table.numbers("mass kg")], frame.iloc[:, :2].T)
        assert labels_of(table, "kind") == {"a b": 2, "c": 1}
    assert table.where(1, "size").endswith("row 5, column 'size'")
    for name in ("t.xlsx", "t.xlsx#dta"):
        with pytest.raises(InputError, match=r"'Data', 'Notes'. Name one, as in .*t.xlsx#Data"):
            read_table(tmp_path / name)
    for name in ("bad.xlsx", "bad.parquet", "bad.csv.gz"):
        with pytest.raises(InputError, match="Cannot read"):
            table_of(tmp_path, CLEAN, name)


def test_sections_join_and_bad_rows_go_only_on_request(tmp_path):
    header, *rows = rule_table(40).to_csv(index=False).splitlines()
    lines = ["North", header, *rows[:20], "", "South", header.upper(), *rows[20:]]
    table = table_of(tmp_path, "\n".join(lines))
    assert table.numbers("heat").tolist() == rule_table(40).heat.tolist() and "24, 25" in table.notes[0]
    lines[3], lines[30], lines[31] = "1 2,3,fine", "1,2,3,4,5,6,fine", "1,2O,3,fine"
    (tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"line 4: 3 cells.* 1 more row.*--drop-bad-rows"):
        tables_of(load_project(tmp_path / "t.csv", target="state"))
    table = tables_of(load_project(tmp_path / "t.csv", target="state", drop_bad_rows=True))[0]
    assert table.numbers("load").tolist() == rule_table(40).load.drop([1, 25, 26]).tolist()
    assert table.notes[1].endswith("cells: 4, 31.") and table.notes[2].endswith("'load' is not a number: 32.")


def test_a_cell_of_several_lines_does_not_shift_the_line_numbers(tmp_path):
    with pytest.raises(InputError, match="line 5, column 'a'"):
        table_of(tmp_path, 'a,b\n1,"two\nlines"\n2,x\n3O,y\n').numbers("a")


def test_ids_and_dates_are_left_out_unless_kept():
    shuffled, days = np.random.default_rng(0).permutation(9000)[:600], [f"{k % 9 + 1}/2/2020" for k in range(600)]
    odd = {"patientId": shuffled, "n": range(1, 601), "Sample Number": np.arange(600) % 150, "taken": days}
    table = read_table(rule_table().assign(**odd, **{"number of staff": shuffled, "site id": shuffled % 3}))
    used = ["heat", "load", "noise", "number of staff", "site id"]
    assert [own.name for own in split_table(table, None, "state", None, (), 0)[0].features] == used
    assert len(split_table(table, None, "state", None, (), 0, keep=list(odd))[0].features) == 9
    assert "n" in [own.name for own in split_table(table, None, "heat", None, (), 0)[0].features]


@pytest.mark.parametrize(
    ("columns", "target", "named"),
    [
        ({}, "state", None),
        ({"sum": lambda t: t.heat * t.load}, "sum", None),
        ({"code": lambda t: t.state.str.upper().str[:2]}, "state", "'code'"),
        ({"bill": lambda t: (t.state == "alarm") * 50 + t.noise}, "state", "'bill'"),
        ({"tripped": lambda t: (t.state == "alarm") & (t.noise > 7)}, "state", "'tripped'"),
        ({"sum": lambda t: t.heat + 3 * t.load + 1}, "sum", "'heat', 'load'"),
    ],
)
def test_a_column_that_gives_the_target_away_is_pointed_out(columns, target, named):
    notes = [note for note in split(rule_table().assign(**columns), target)[2] if "give it away" in note]
    assert [f" {named}, which" in note for note in notes] == [True] * bool(named)
