import gzip

import pytest

from lonas import LonasError
from lonas.predictor.table import read_table, score_column
from lonas.predictor.table_file import read_table_file

A = "|none~0|+|none~0|none~1|+|nor_conv_3x3~0|none~1|none~2|"
B = A.replace("3x3", "1x1")
CLEAN = f"arch,score\n{A},91.5\n{B},80\n"


def scores_in(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    file = read_table_file(tmp_path / name)
    column = score_column(file, None)
    return read_table(file, [column]).scores[column]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("arch,score", ' Arch ,"SCORE"'),
        CLEAN.replace("\n", ",,\n").replace("91.5", " 91.5%"),
        f"arch,accuracy,remarks\n{A},91.5,run 2\n{B},80,\n",
        f"My results\n{CLEAN}",
        f"arch,params,accuracy\n{A},1,91\n{B},1,80\n{A},1,92\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert scores_in(tmp_path, content) == {A: 91.5, B: 80}


def test_a_gzipped_101_table(tmp_path):
    content = gzip.compress(b'adjacency;ops;score\n0100;"input;output";50\n')
    assert scores_in(tmp_path, content, "t.csv.gz") == {"0100:input;output": 50}


def test_a_blank_score_is_no_label_and_is_reported(tmp_path, caplog):
    assert scores_in(tmp_path, CLEAN.replace("80", "")) == {A: 91.5}
    assert "1 of 2 architectures have a blank score" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("arch", "name"), "row 1.*column 'arch'"),
        (f"arch\n{A}\n", "row 1.*no column 'score'"),
        (f"arch,a,b\n{A},1,2\n", "one of a, b with --score"),
        (f"arch,score,Score\n{A},1,2\n", "two columns 'score'"),
        ("adjacency,score\n0100,1\n", "no column 'ops'"),
        ("arch,score\n", "no rows"),
        (CLEAN.replace("80", "high"), "row 3.*'high' is not a number"),
        (CLEAN.replace("80", "inf"), "row 3.*not a number"),
        (CLEAN.replace("91.5", "91,5"), "row 2.*more cells"),
        (CLEAN + "\n|none~0|,3\n", "row 5.*Malformed"),
        (CLEAN + "8-4-2-1,3\n", "row 4.*Malformed NAS-Bench-201"),
        ("adjacency,ops,score\n0110,input;output,1\n", "row 2.*cycle"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_tables(tmp_path, content, cause):
    with pytest.raises(LonasError, match=cause):
        scores_in(tmp_path, content)


def test_an_accuracy_comes_before_a_loss_and_nan_is_unlabelled(tmp_path):
    (tmp_path / "t.csv").write_text("genome,val_loss,val_acc\n8-4-2-1,1.5,60\n8-8-2-1,NaN,NaN\n")
    file = read_table_file(tmp_path / "t.csv")
    assert score_column(file, None) == "val_acc"
    assert read_table(file, ["val_acc"]).scores == {"val_acc": {"8-4-2-1": 60}}
