import pytest

from metarl.errors import UsageError
from metarl.runs.logs.csv_reader import read_progress

NAMES = "Iteration,TotalEnvSteps,Average/AverageReturn,Average/SuccessRate"
ROWS = ["0,80000,-1234.5,0.25", "1,160000,-3.125,0.5"]
PLAIN = "\n".join([NAMES, *ROWS, ""])
SEMICOLONS = NAMES.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "progress.csv").write_bytes(text.encode(encoding))
        return read_progress(tmp_path / "progress.csv")

    return read


SAVED_AGAIN = {
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "no last line end": PLAIN.rstrip(),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in [NAMES, *ROWS]),
    "sorted rows": "\n".join([NAMES, *reversed(ROWS), ""]),
    "empty rows and columns": PLAIN.replace("\n", ",,\n") + ",,,,,\n\n",
    "a title": "sep=,\nMy run\n\n" + PLAIN,
    "a column of remarks": f"{NAMES},Remark\n{ROWS[0]},\n{ROWS[1]},better\n",
}


@pytest.mark.parametrize("text", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_file_saved_again_has_the_same_numbers(read, text):
    assert {name: values.tolist() for name, values in read(text).columns.items()} == {
        "Iteration": [0, 1],
        "TotalEnvSteps": [80000, 160000],
        "Average/AverageReturn": [-1234.5, -3.125],
        "Average/SuccessRate": [0.25, 0.5],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{SEMICOLONS}\n0;80.000;-3,5;0\n", "decimal comma, like the others, not '80.000'"),
        (PLAIN.lower(), "in this spelling and case"),
        (PLAIN[:-8], "line 3 has 3 cells"),
        (f'{NAMES}\n0,"80,000",-3,0\n', "plain number, not '80,000'"),
        (f"{NAMES}\n0,80000,-3,25%\n", "plain number, not '25%'"),
        (f"{NAMES}\n0,80000,-3,5,0\n", "line 2 has 5 cells for 4 columns"),
        (f"{NAMES}\n0,80000\n{ROWS[1]}\n", "line 2 has 2 cells"),
        (f"{NAMES}\n0,80000,#NAME?,0\n", "line 2: Average/AverageReturn should be a plain number"),
        (f"{NAMES}\n0,80000,-3,25\n", "should be from 0 to 1, not '25'"),
        (PLAIN + ROWS[1] + "\n", "lines 3 and 4 should each have"),
        (PLAIN + ",,-618.8,0.375\n", "line 4: Iteration should be a whole number"),
        (f"{NAMES}\n0,2,-3,0\n1,1,-3,0\n", "sorted without the others"),
        ("Iteration,Loss,Loss\n", "two columns are named 'Loss'"),
        ("\n".join(ROWS), "no column is named Iteration"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


def test_another_encoding_is_refused(read):
    with pytest.raises(UsageError, match="not UTF-8"):
        read("Iteration,café/AverageReturn\n", "cp1252")


def test_escaped_names_come_back_as_logged(read):
    progress = read("Iteration,\"'=a, é/SuccessRate\",'tis/SuccessRate\n0,1,0\n")
    assert list(progress.columns) == ["Iteration", "=a, é/SuccessRate", "'tis/SuccessRate"]
