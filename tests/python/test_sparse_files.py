import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tenfold import sparse
from tenfold.cli import main

CLEAN = "1 1 2 1.5\n2 3 1 0\n2 3 1 -2e3\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read_contents(contents, name="x.tns", **options):
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return sparse.read(folder / name, **options)

    return read_contents


def contents_of(x):
    return x.shape, x.coords.tolist(), x.values.tolist()


def rows_of(x):
    rows = zip(x.coords.tolist(), x.values.tolist(), strict=True)
    return [(*(labels[i] for labels, i in zip(x.labels.indices, row, strict=True)), value) for row, value in rows]


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", " \t\r\n"),
        "\ufeff# é\n\n  " + CLEAN.replace("\n", " # note\n\n#\n"),
        CLEAN.rstrip(),
        "0 0 1 1.5\n1 2 0 0.\n1 2 0 -2000",
        "1.0e+00 +1 2. +.15E1\n2 3 1 0\n02 3 1 -2000.000000000000000000",
        "sptensor\r\n3 \n2 3 2\n3\n" + CLEAN,
    ],
)
def test_every_spelling_is_the_same_tensor(read, contents):
    expected = (2, 3, 2), [[0, 0, 1], [1, 2, 0], [1, 2, 0]], [1.5, 0, -2000]
    assert contents_of(read(contents)) == expected
    assert contents_of(read(gzip.compress(contents.encode()), "x.TNS.gz")) == expected


def test_shapes_and_first_indices(read):
    assert contents_of(read("4 5 6")) == ((4, 5), [[3, 4]], [6])
    assert read("sptensor\n3\n5 6 7\n3\n" + CLEAN).shape == (5, 6, 7)
    assert contents_of(read("sptensor\n2\n5 6\n0\n")) == ((5, 6), [], [])
    assert contents_of(read("1 0 7", index_base=0)) == ((2, 1), [[1, 0]], [7])
    assert read(f"{2**63 - 2} {2**40} {2**40} 1").shape == (2**63 - 2, 2**40, 2**40)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no entries"),
        ("# nothing\n", "no entries"),
        (CLEAN + "\n1 2 3\n", "line 5: expected 3 indices and a value, found 3 fields"),
        (CLEAN + "1 2 3 4 5", "line 4: .* found 5 fields"),
        ("user item rating\n1 2 3", "line 1: 'user' is not a number"),
        ("1,2,3\n", "line 1: '1,2,3' is not a number"),
        (CLEAN + "1 2 3 1,5", "line 4: '1,5' is not a number"),
        (CLEAN + "1 -2 3 4", "line 4: index -2 is negative"),
        (CLEAN + "1 2.5 3 4", "line 4: index '2.5' is not a whole number"),
        (CLEAN + f"1 {2**64 + 1} 3 4", "line 4: .* too large"),
        (CLEAN + "1 2 3 nan", "line 4: 'nan' is not finite"),
        (CLEAN + "1 2 3 1e999", "line 4: .* beyond the range"),
        (CLEAN + "1 0 3 4", "line 4: .*index_base"),
        (CLEAN.encode("utf-16"), "line 1: .* is not a number"),
        (CLEAN.replace("\n", "\r"), "line 1: .*carriage return"),
        ("1 2 3\r4 5 6\r", "line 1: .*carriage return"),
        ("sptensor\n3\n2 2 2\n3\n" + CLEAN, "line 6: index 3 is beyond the header's extent of 2"),
        ("sptensor\n3\n2 3 2\n4\n" + CLEAN, "announces 4 entries, but there are 3"),
        ("sptensor\n3\n2 3\n", "line 3: the sptensor header needs an extent for each mode"),
        ("tensor\n2\n2 2\n1\n2\n3\n4\n", "only 'sptensor' is sparse"),
    ],
)
def test_errors_name_the_line(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


def test_damaged_gzip(read):
    for contents in (gzip.compress(CLEAN.encode())[:-9], CLEAN):
        with pytest.raises(ValueError, match="damaged"):
            read(contents, "x.tns.gz")


def test_a_file_of_many_chunks(read, rng):
    coords, values = rng.integers(1000, size=(200000, 3)), rng.standard_normal(200000).round(6)
    lines = [f"{i} {j} {k} {value}" + "\n#" * int(i == 7) for (i, j, k), value in zip(coords, values, strict=True)]
    assert contents_of(read("\n".join(lines))) == ((1000,) * 3, coords.tolist(), values.tolist())
    lines[150000] = lines[199000] = "x"
    with pytest.raises(ValueError, match=f"line {150001 + (coords[:150000, 0] == 7).sum()}: 'x'"):
        read("\n".join(lines))


@settings(max_examples=1500)
@given(
    st.lists(
        st.sampled_from([*"0123456789", *"  \t\n\n#.-+e", "\r\n", "sptensor\n", "1 2 3\n", "9" * 18, "\0", "é"]),
        max_size=25,
    ).map("".join)
)
def test_any_text_is_read_as_python_reads_it_or_refused(read, contents):
    try:
        x = read(contents)
    except ValueError as error:
        assert "x.tns: " in str(error)
        return
    rows = [fields for line in contents.split("\n") if (fields := line.split("#")[0].split())]
    rows = rows[4:] if rows[0] == ["sptensor"] else rows
    assert x.values.tolist() == [float(row[-1]) for row in rows]
    assert [[*map(float, row)] for row in x.coords + x.index_base] == [[*map(float, row[:-1])] for row in rows]


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    name=st.sampled_from(["x.tns", "x.tns.gz"]),
    spare=st.integers(0, 1),
)
def test_written_files_read_back(tmp_path_factory, values, name, spare):
    coords = np.arange(2 * len(values)).reshape(-1, 2)
    x = sparse.SparseTensor(coords, values, coords[-1] + 1 + spare)
    sparse.write(path := tmp_path_factory.getbasetemp() / name, x)
    assert contents_of(sparse.read(path)) == contents_of(x)
    np.testing.assert_array_equal(np.loadtxt(path, ndmin=2), np.c_[coords + 1, values])


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ('user,film,rating\n007,"Amélie, 2",1234.5\n7,=1+1,0\n', {}),
        ('\ufeff"user","film","rating",\r\n\r\n007, "Amélie, 2","1,234.5",\r\n,,,\r\n7 ,\'=1+1, 0,', {}),
        ("user;film;rating\n007;Amélie, 2;1.234,5\n7;=1+1;0\n", {}),
        ("sep=|\nuser|film|rating\n007|Amélie, 2|1234,5\n7|=1+1|0\n", {}),
        ("user\tfilm\trating\r007\tAmélie, 2\t1.2345E+03\r7\t=1+1\t0\r".encode("utf-16"), {"encoding": "utf-16"}),
        ('rating,,user,film\n1234.5,,007,"Amélie, 2"\n0,,7,=1+1\n', {}),
        (',rating,film,user\n0,1234.5,"Amélie, 2",007\n1,0,=1+1,7\n', {"modes": ["user", "film"]}),
    ],
)
def test_tables_as_spreadsheets_save_them(read, contents, options):
    x = read(contents, "x.csv", **options)
    assert rows_of(x) == [("007", "Amélie, 2", 1234.5), ("7", "=1+1", 0)]
    assert (x.labels.modes, x.labels.value) == (("user", "film"), "rating")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("1,2,3\n4,5,6\n", "line 1: the first row must be a header"),
        ("Ratings\nu,f,r\na,b,1\n", "line 1: the first row must be a header"),
        ("u,f,r\n", "no entries"),
        ("u,f,r\na,b,1\n\na,b\n", "line 4: it has 2 fields"),
        ("u,f,r\na,b,\n", "line 2: its value is empty"),
        ("u,f,r\na,,1\n", "line 2: its 'f' is empty"),
        ("u,f,r\na,b,#N/A\n", "line 2: '#N/A' is not a finite number"),
        ("u;f;r\na;b;1,5\na;b;2.5\n", "line 3: '2.5'"),
        ("u;f;r\na;b;1.234\n", r"line 2: '1.234' may be 1.234 or 1234.*decimal="),
        ('u,f,r\na,b,"1,234"\n', "may be 1234 or 1.234"),
        ('u,f,r\n"a,b,1\n', "quotes"),
        ("u,u,r\na,b,1\n", "'u' must name one column"),
        (",u,f,r\n0,a,b,1\n", "a column has no name"),
        ("user,film,rating,count\na,b,1,2\n", "--value"),
        ("u,f,r\né,b,1\n".encode("cp1252"), "encoding="),
    ],
)
def test_unclear_tables_say_why(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents, "x.csv")


RISKY = [
    "=1+1",
    "+1",
    "-5",
    "@a",
    "\tx",
    "007",
    "1E5",
    "1/2",
    "2024-01-05",
    "SEPT2",
    "TRUE",
    "12345678901234567",
    "'=1",
]


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    labels = (*RISKY, "Amélie", "42", "'tis", "A1")
    coords = np.arange(len(labels))[:, None]
    sparse.write(
        tmp_path / "x.csv", sparse.SparseTensor(coords, -coords[:, 0], labels=sparse.Labels(("=a",), "b", (labels,)))
    )
    with (tmp_path / "x.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=a", *("'" + label for label in RISKY), *labels[len(RISKY) :]]


@given(
    labels=st.lists(
        st.sampled_from(RISKY) | st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
        min_size=1,
        unique=True,
    )
)
def test_any_label_reads_back(tmp_path_factory, labels):
    coords = np.arange(len(labels))[:, None]
    x = sparse.SparseTensor(coords, coords[:, 0] + 1.125, labels=sparse.Labels(("a",), "b", (tuple(labels),)))
    for name in ("x.csv", "x.tsv.gz"):
        sparse.write(tmp_path_factory.getbasetemp() / name, x)
        assert rows_of(sparse.read(tmp_path_factory.getbasetemp() / name)) == rows_of(x)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_for_report(command):
        status = main([*command.split(), "--json"])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return run_for_report


def test_commands_keep_the_first_index(run, device):
    Path("train.tns").write_text("".join(f"{i} {j} {i * j}\n" for i in range(40) for j in range(30)))
    report = run(f"fit train.tns m.npz --plot curve.png --device {device}")
    assert (report["shape"], report["entries"]) == ([40, 30], 1200)
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    assert run("info m.npz --plot again.svg").items() <= report.items()
    Path("wanted.tns").write_text("7 8\n50 3\n")
    report = run(f"predict m.npz wanted.tns out.tns --device {device}")
    assert (report["beyond_the_model"], report["rmse"]) == (1, None)
    np.testing.assert_allclose(np.loadtxt("out.tns"), [[7, 8, 56], [50, 3, 19.5 * 3]], atol=0.1)
    sparse.write("part.tns", sparse.read("train.tns")[100:110])
    for name in ("train.tns", "part.tns"):
        assert run(f"predict m.npz {name}")["rmse"] < 0.01

    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command, message in [
        ("fit train.tns train.tns --force", "is the input"),
        ("fit train.tns new.npz --plot curve.png", "exists"),
        ("fit train.tns new.npz --plot curve.xyz", "image format"),
        ("fit wanted.tns m.npz --force", "order must be from 2"),
        ("predict m.npz wanted.tns", "name a file"),
        ("predict m.npz wanted.tns m.npz --force", "is the input"),
        ("predict m.npz wanted.csv out.csv", "without labels"),
        ("decompress m.npz x.npy", "tenfold predict"),
    ]:
        assert message in run(command)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_commands_keep_the_labels(run, device):
    Path("train.csv").write_text(
        "who,what,score\n" + "".join(f"u{i},0{j},{i * j}\n" for i in range(20) for j in range(9))
    )
    assert run(f"fit train.csv m.npz --device {device}")["modes"] == ["who", "what"]
    Path("wanted.csv").write_text("note,what,who\nx,08,u3\ny,02,stranger\n")
    assert run(f"predict m.npz wanted.csv out.csv --device {device}")["beyond_the_model"] == 1
    assert rows_of(sparse.read("out.csv")) == [
        ("u3", "08", pytest.approx(24, abs=0.1)),
        ("stranger", "02", pytest.approx(19, abs=0.1)),
    ]
    assert "cannot hold labels" in run("predict m.npz wanted.csv out.tns")
