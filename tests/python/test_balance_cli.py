import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest

import lotcast as lc
from lotcast.cli import main
from lotcast.cli.loads import read_loads

LOADS = np.array([[[1234, 0.5, 7, 20], [0, 0, 0, 0]], [[3, 40, 5, 6], [9, 1, 1, 1]]])
HEADER = "step,layer,e0,e1,e2,e3"
ROWS = ["0,0,1234,0.5,7,20", "0,1,0,0,0,0", "1,0,3,40,5,6", "1,1,9,1,1,1"]
CLEAN = "\n".join([HEADER, *ROWS])


def plan(path, out):
    return main(["balance", "plan", str(path), "--slots", "6", "--ranks", "2", "--out", str(out)])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,,,,,\r\n",
        "sep=;\nExpert loads;;\n\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1234", "1.234"),
        CLEAN.replace("1234", '"1,234"').replace("\n", ",,\n").replace("layer", " Layer "),
        CLEAN.replace(",", "\t").replace("1234", "1.234E+03"),
        "\n".join([HEADER, *ROWS[::-1]]),
        "\n".join(",".join(row.split(",")[::-1]) for row in [HEADER, *ROWS]),
        "\n".join([HEADER + ",remarks", ROWS[0] + ",warm-up", *ROWS[1:]]),
        "\n".join(f"{i},{row}" for i, row in zip(["", *"0123"], [HEADER, *ROWS], strict=True)),
        "\n".join(["Unnamed: 0," + HEADER, *(f"7,{row}" for row in ROWS)]),
        CLEAN.replace("layer", "layer_id").replace("step", "Step no."),
        "# " + CLEAN + "\n# end",
        CLEAN.replace("e0,e1,e2,e3", "gpu0_e0,gpu0_e1,gpu1_e2,gpu1_e3"),
        CLEAN.replace("e0,e1,e2,e3", "e0_top8,e1_top8,e2_top8,e3_top8"),
        CLEAN.replace("e0,e1,e2,e3", "expert,expert,expert,expert"),
        "# " + CLEAN.replace(",", " ").replace("1234", "1.234000000000000000e+03"),
        "step,layer_id,expert_id,count\n"
        + "".join(f"{s},{y},{e},{n}\n" for (s, y, e), n in np.ndenumerate(LOADS)),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "loads.csv").write_bytes(text.encode())
    assert np.array_equal(read_loads(tmp_path / "loads.csv", None)[0], LOADS)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("layer,expert_1,expert_2\n0,5,0\n1,7,8", "numbered from 1"),
        ("Unnamed: 0,layer,e1,e2\n0,0,5,0\n1,1,7,8", "numbered from 1"),
        ("layer,expert,n\n0,0,5\n0,1,0\n1,0,7\n1,1,8", "taking column 'n' as the counts"),
        ("layer,a,b\n0,5,0\n1,7,8", "columns from 'a' to 'b' as experts"),
        (",0,1\n1,7,8\n0,5,0", "each row is taken as a layer"),
        ("# e0 e1\n5.0e+00 0.0e+00\n7.0e+00 8.0e+00", "each row is taken as a layer"),
        ("layer,expert,tokens\n1,1,8\n0,0,5\n1,0,7", "the 1 counts that have no row as 0"),
    ],
)
def test_what_a_csv_leaves_open_is_said(text, note, tmp_path, capsys):
    (tmp_path / "loads.csv").write_text(text)
    assert read_loads(tmp_path / "loads.csv", None)[0].tolist() == [[[5, 0], [7, 8]]]
    assert note in capsys.readouterr().err


def test_a_named_decimal_mark_always_holds(tmp_path):
    (tmp_path / "loads.csv").write_text("layer,e0,e1\n0,12.345,900")
    for mark, first in [(",", 12345), (".", 12.345), (None, 12.345)]:
        assert read_loads(tmp_path / "loads.csv", mark)[0].tolist() == [[[first, 900]]]


def test_a_plan_on_the_standard_output_is_json_alone_and_overwrites_nothing(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    command = [sys.executable, "-m", "lotcast", "balance", "plan", tmp_path / "a.csv"]
    command += ["--slots", "6", "--ranks", "2", "--out", "/dev/stdout"]
    piped = subprocess.check_output(command, text=True)
    assert list(json.loads(piped)) == ["physical_to_logical_map"]
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run(command, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "earlier\n" + piped


def test_plan_writes_sglangs_json_from_every_format(torch, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "a.json").write_text(json.dumps({"logical_count": LOADS.mean(0).tolist()}))
    np.save(tmp_path / "a.npy", LOADS)
    torch.save({"rank": 0, "logical_count": torch.tensor(LOADS)}, tmp_path / "a.pt")
    expected = {"physical_to_logical_map": lc.plan_placement(LOADS, 6, 2).tolist()}
    for path in list(tmp_path.iterdir()):
        assert plan(path, tmp_path / "out") == 0
        assert json.loads((tmp_path / "out").read_text()) == expected


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", "", "a header that has a layer column"),
        ("a.csv", CLEAN.encode("utf-16"), "must be UTF-8"),
        ("a.csv", "layer;e0;e1\n0;1,234;5", "could be 1234 or 1.234"),
        ("a.csv", CLEAN[:-2], "line 5: there must be a value in each"),
        ("a.csv", CLEAN.replace("40", "-4"), "line 4: '-4' must be a number"),
        ("a.csv", CLEAN + "\n" + ROWS[0], "repeats the layer of line 2"),
        ("a.csv", "\n".join([HEADER, *ROWS[:3]]), "step 1 does not"),
        ("a.csv", CLEAN.replace("e3", "total"), "'total' is not numbered"),
        ("a.csv", "layer,expert_5,expert_6\n0,1,2", "expert 0 has no column"),
        ("a.csv", "layer,a,b,Total\n0,1,2,4", "column 'Total'"),
        ("a.csv", "layer,a,b,Summe\n0,1,2,3", "column 'Summe'"),
        ("a.csv", "layer,e0,e1,top2\n0,1,2,3", "column 'top2'"),
        ("a.csv", "layer,e0,e1\n0.5,1,2", "line 2: the layer must be whole"),
        ("a.csv", "layer,expert,count\n0,0,1\n0,2,1", "expert 1 has no row"),
        ("a.csv", "layer,expert,count\n0,0,1\n0,0,1", "repeats the layer and expert of line 2"),
        ("a.csv", "layer,expert,count,share\n0,0,1,1", "one of counts, not ['count', 'share']"),
        ("a.csv", "0,1,2\n3,4,5", "such as layer,e0,e1, but begins with '0,1,2'"),
        ("a.csv", ",,e0,e1\n0,0,1,2\n1,0,3,4", "name its 2 index columns"),
        ("a.csv", "e0,e1\n1,2\n3,4\n4,6", "line 4: it looks like a row of totals"),
        ("a.json", '{"logical_count": [[1, 2], [3]]}', "of one length"),
        ("a.json", '{"counts": []}', "must have the key logical_count"),
        ("a.json", "[[1, NaN]]", "expert 1 has nan"),
        pytest.param("a.pt", "junk", "not a whole .pt file", marks=pytest.mark.heavy),
    ],
)
def test_a_bad_file_is_named_and_leaves_the_output_alone(name, contents, message, tmp_path, capsys):
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    (tmp_path / "out").write_text("earlier")
    assert plan(tmp_path / name, tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "out").read_text() == "earlier"


def test_a_pt_file_may_hold_only_weights(torch, tmp_path):
    torch.save({"logical_count": torch.ones(1, 4), "x": pathlib.Path("x")}, tmp_path / "a.pt")
    assert plan(tmp_path / "a.pt", tmp_path / "out") == 1


@pytest.mark.heavy
def test_report_scores_on_steps_that_it_did_not_plan_on(tmp_path, capsys):
    # Planning sees only expert 0, and gives it the spare; the held-out step is all expert 1.
    np.save(tmp_path / "a.npy", [[[90, 0]], [[90, 0]], [[0, 90]], [[0, 90]]])
    command = ["balance", "report", str(tmp_path / "a.npy"), "--ranks", "3", "--spares", "1"]
    assert main([*command, "--plot", str(tmp_path / "plot.png")]) == 0
    output = capsys.readouterr().out
    assert "the last 2 of 4 steps" in output
    assert output.count("3.000") == 6
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    np.save(tmp_path / "b.npy", [[1, 1]])
    assert main([*command, "--test", str(tmp_path / "b.npy"), "--tokens", "9999999"]) == 0
    assert capsys.readouterr().out.count("1.500") == 6
