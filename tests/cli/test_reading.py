import bz2
import gzip
import io
import lzma
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp as sq
from svmqp.cli.arguments import parse
from svmqp.cli.reading import read_for_training
from svmqp.numerics import limits
from svmqp.numerics.arrays import dense, is_dense
from tests.data import public_file

CLEAN = "a,b,kind\n1.5,-2,cat\n3,4.25,dog\n0.1,7,cat\n"
BODY = CLEAN.partition("\n")[2]
X, Y = [[1.5, -2], [3, 4.25], [0.1, 7]], ["cat", "dog", "cat"]
SVMLIGHT = "1 1:1.5 2:-2\n-1 1:3 2:4.25\n1 1:0.1 2:7\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")

    def read(content, *options, name="data.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_for_training(str(folder / name), parse(["train", name, *options]))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", "   ", " , ")),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        "Measurements of 2024\n\n" + CLEAN,
        "Measurements,,\nby lab 3, north\n,,\n" + CLEAN,
        "Measurements; first batch\n" + CLEAN,
        '"a","b","kind"\n"1.5","-2","cat"\n"3","4.25","dog"\n"0.1","7","cat"\n',
        ",a,b,kind\n0,1.5,-2,cat\n1,3,4.25,dog\n2,0.1,7,cat\n",
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "# label,a,b\ncat,1.5,-2\ndog,3,4.25\ncat,0.1,7\n",
        "a,remarks,b,kind\n1.5,,-2,cat\n3,NA,4.25,dog\n0.1,,7,cat\n",
        "a,Class,b\n1.5,cat,-2\n3,dog,4.25\n0.1,cat,7\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, text):
    data = read(text)
    assert (data.points.matrix.tolist(), data.y.tolist(), data.points.columns) == (X, Y, ("a", "b"))


@pytest.mark.parametrize(
    "text", [BODY, "A title\n" + BODY, BODY.replace(",", ";"), "0,1,y\n" + BODY]
)
def test_no_row_is_lost_without_a_header_of_words(read, text):
    data = read(text)
    assert (data.points.matrix.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4.25", "heavy"), "column 'b', row 3: 'heavy' is text"),
        ("Title\n\n" + CLEAN.replace("\n3,", "\n\n$3,"), r"column 'a', row 6: '\$3' is text"),
        (CLEAN.replace("dog", "NA"), r"column 'kind', row 3: the value is missing \('NA'\)"),
        (CLEAN.replace("7", "1e999"), "column 'b', row 4: '(inf|1e999)' is beyond"),
        (CLEAN.replace("dog", ""), "column 'kind', row 3: the value is missing"),
        (CLEAN.replace(",4.25,dog", ""), "column 'kind', row 3: the value is missing"),
        ("class,a,b\ncat,1,2\ndog,3,4\nSource: a zoo\n", "row 4: 'Source: a zoo' stands alone"),
        ("id,a,y\nx1,1,0\nx2,2,1\nx3,3,0\n", "column 'id': 3 different texts.*identifiers"),
        ("a,y\n5%,0\n5%,1\n7%,0\n7%,1\n", "column 'a', row 2: '5%' is text"),
        ("a,y\n?,0\n,1\n", "no feature has any value"),
        ("u,rare,p\nu,v,p\nu,v,e\n", "line 1 mixes values with the text 'rare'.*--no-header"),
        ("% note\n\n@RELATION iris\n@attribute a numeric\n@data\n1,2\n", "is an ARFF file"),
        (BODY.replace("1.5", "1.S"), "line 1 mixes numbers with the text '1.S'.*--no-header"),
        ("0,1,2\n5,6,1\n7,8,0\n", "line 1 counts from 0.*--header"),
        ("a;y\n1,250;0\n2,500;1\n", "column 'a', row 2: '1,250' .*--decimal"),
        ("a;y\n1.250;0\n2,5;1\n", "column 'a', row 2: '1.250' .*--decimal"),
        (CLEAN.replace("dog", "dog,9"), r"row 3: more fields \(4\) than the table's 3"),
        (CLEAN + BODY * 100 + "1,2,cat,9\n", "row 305: more fields"),
        (CLEAN + BODY * 100 + "1,2,cat,9,9,9\n", "row 305: more fields"),
        (CLEAN.replace("dog", '"dog'), "row 3: a quotation mark is never closed"),
        (CLEAN.replace("a,b", "a,a"), "columns 1 and 2 are both named 'a'"),
        (CLEAN.replace("a,b", "a,"), "column 2 has no name"),
        ("class,target,b\n1,2,3\n", "the label may be"),
        ("a,b,kind\n", "a header and no rows"),
        ("a\n1\n2\n", "no column for features"),
        (" \n", "is empty"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*--encoding"),
        (CLEAN.replace("cat", "chât").encode("cp1252"), "not utf-8 text.*--encoding"),
        (CLEAN.replace("4.25", "4\x005"), "not utf-8 text"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused_by_cause(read, text, message):
    with pytest.raises(sq.InputError, match=f"data.csv.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("2019,2020,kind\n" + BODY, "--header"),
        ("1,2,3,4\n" + CLEAN, "--skip-rows 1"),
        (CLEAN.replace(",", ":"), "--separator :"),
        ('a,b,kind\n"1,5",-2,cat\n3,"4,25",dog\n"0,1",7,cat\n', "--decimal ,"),
        ("KIND,a,id,b\ncat,1.5,x,-2\ndog,3,,4.25\ncat,0.1,z,7\n", "--label kind --ignore id"),
        ("kind,b,id,a\ncat,-2,x,1.5\ndog,4.25,,3\ncat,7,z,0.1\n", "--label 1 --features a,2"),
    ],
)
def test_options_settle_what_a_file_leaves_open(read, text, options):
    data = read(text, *options.split())
    assert (data.points.matrix.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize("labels", [["007", "7"], ["None", "Some"], ["1" * 19, "1" * 18 + "2"]])
def test_labels_that_are_not_plain_numbers_stay_as_written(read, labels):
    assert read("a,y\n1,{}\n2,{}\n".format(*labels)).y.tolist() == labels


def test_truth_values_are_features_with_or_without_a_header(read):
    body = "True,False,cat\nFalse,True,dog\nTrue,False,cat\n"
    for text in (body, "a,b,y\n" + body, body + "\n\n"):
        assert read(text).points.matrix.tolist() == [[1, 0], [0, 1], [1, 0]]


@given(
    st.lists(st.tuples(*[st.floats(-1e100, 1e100)] * 2), min_size=2, max_size=8),
    st.sampled_from([",.", ";.", ";,", "\t."]),
    st.booleans(),
)
def test_what_pandas_writes_is_read_exactly(read, rows, marks, index):
    frame = pd.DataFrame([(0.5, 0.5), *rows], columns=["a", "b"]).assign(y='say "x", y')
    data = read(frame.to_csv(sep=marks[0], decimal=marks[1], index=index))
    np.testing.assert_array_equal(data.points.matrix, frame[["a", "b"]])
    assert set(data.y) == {'say "x", y'}


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".XZ", lzma.compress)],
)
def test_compressed_files(read, suffix, compress):
    for name, text in (("data", "\ufeff# note\r\n" + SVMLIGHT), ("data.csv", CLEAN)):
        assert read(compress(text.encode()), name=name + suffix).points.matrix.tolist() == X
    for damaged in (compress(SVMLIGHT.encode())[:-9], SVMLIGHT) if suffix else ():
        with pytest.raises(sq.InputError, match=f"cannot read .*data{suffix}"):
            read(damaged, name="data" + suffix)


def test_a_small_file_that_unpacks_past_the_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1 << 27)
    with pytest.raises(sq.TooLargeError, match=r"reading .*data\.gz"):
        read(gzip.compress(b"0" * (1 << 20)) * 4000, name="data.gz")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SVMLIGHT.encode())))
    assert read_for_training("-", parse(["train", "-"])).points.matrix.tolist() == X


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 1:1", "line 5: '1 2:1 1:1' is not svmlight"),
        ("1 1:heavy", "line 5: .*heavy"),
        ("1:3 2:4", "line 5: .*numeric label"),
        ("1 2:nan", "line 5: feature 2 is nan"),
        ("1,3 2:1", "line 5: '1,3 2:1' has several labels"),
        ("1 qid:3 2:1", "line 2: it has no qid"),
        ("nan 2:1", "line 5: the label is nan"),
    ],
)
@pytest.mark.parametrize("rest", ["", "\n" + SVMLIGHT])
def test_faults_in_svmlight_data_are_named_by_line(read, line, message, rest):
    with pytest.raises(sq.InputError, match=message):
        read("# note\n" + SVMLIGHT + line + rest, name="data")


@pytest.mark.parametrize("index", [2**30, 2**40, 10**30])
def test_a_huge_feature_index_is_too_large(read, index):
    with pytest.raises(sq.TooLargeError, match="100,000,000"):
        read(f"1 1:1\n-1 {index}:1\n", name="data")


def test_wide_svmlight_data_stays_sparse(read):
    matrix = read("1 1:1\n-1 1000000:2\n", name="data").points.matrix
    assert not is_dense(matrix)
    assert (matrix.shape, matrix[1, 999_999]) == ((2, 1_000_000), 2)


PIECES = [
    *',;\t |"\n\n\r#:.-e0',
    "1",
    "2.5",
    "a",
    "NA",
    "True",
    "inf",
    "é",
    "1:2",
    "sep=",
    "9" * 400,
]


@settings(max_examples=8 * settings().max_examples)
@given(
    st.sampled_from([CLEAN, BODY, SVMLIGHT, ""]),
    st.lists(st.tuples(st.integers(0, 45), st.integers(0, 3), st.sampled_from(PIECES)), max_size=9),
    st.sampled_from(["", "--header", "--no-header", "--label 1", "--decimal ,", "--regression"]),
)
def test_any_text_is_read_whole_or_refused(read, text, edits, options):
    for at, cut, piece in edits:
        text = text[:at] + piece + text[at + cut :]
    with suppress(sq.SvmqpError):
        data = read(text, *options.split(), name="data")
        assert len(data.y) == len(data.points) > 0
        assert np.isfinite(dense(data.points.matrix)).all()


def test_real_tables(read):
    wine = read(public_file("csv/winequality-red.csv").read_bytes())
    assert (wine.points.matrix.shape, wine.source.label_name) == ((1599, 11), "quality")
    credit = public_file("csv/credit.csv").read_bytes()
    assert set(read(credit, "--label", "default", "--features", "amount,age").y) == {1, 2}
