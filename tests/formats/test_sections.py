"""Tables pasted end to end, and durations that a column states under an unknown name."""

import datetime

import pandas as pd
import pytest

import qstkit
from qstkit import DataError

HEADER, FIRST, SECOND = (
    "setting,0,1\n",
    "X,60,40\nY,50,50\nZ,90,10\n",
    "X,30,70\nY,55,45\nZ,20,80\n",
)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (HEADER + FIRST + HEADER + SECOND, "12"),
        (HEADER + FIRST + "\n" + HEADER.upper() + SECOND, "12"),
        (HEADER + FIRST + "\n" + SECOND, "12"),
        (HEADER + FIRST + "# again\n" + SECOND, "12"),
        (f"# {HEADER}{FIRST}# {HEADER}{SECOND}", "12"),
        (f"{HEADER}# sample A\n{FIRST}# sample B\n{SECOND}", "AB"),
        (f"# Sample: A\n# 4 K\n{HEADER}{FIRST}\n# Sample: B\n# 4 K\n{HEADER}{SECOND}", "AB"),
        (f"Sample A,,\n{HEADER}{FIRST},,\nSample B,,\n{HEADER}{SECOND}", "AB"),
        (f"{HEADER}sample,A\n{FIRST}sample,B\n{SECOND}", "AB"),
        (f"cold\n{HEADER}{FIRST}warm\n{HEADER}{SECOND}", ["cold", "warm"]),
        (f"# cold\n{HEADER}{FIRST}# warm\n{SECOND}".replace(",", " "), ["cold", "warm"]),
        ("setting,0,1\nZ,90,10\nsetting,0,1\nZ,20,80\n", "12"),
    ],
)
def test_pasted_tables_are_not_added_up(load_text, text, names):
    with pytest.raises(DataError, match="2 tables end to end"):
        load_text(text)
    samples = load_text(text, all_samples=True)
    assert list(samples) == list(names)
    assert [data.to_dict()["Z"]["0"] for data in samples.values()] == [90, 20]
    assert load_text(text, columns={"table": "ignore"}).to_dict()["Z"]["0"] == 110
    assert len(load_text(text, columns={"table": "pass"}).passes) == 2


def test_titled_samples_without_a_common_setting(load_text):
    with pytest.raises(DataError, match="'A', 'B'; the second starts at line 6"):
        load_text(f"{HEADER}# sample A\nX,6,4\nY,5,5\n# sample B\nZ,9,1\n")


def test_headers_and_comments_between_the_settings_of_one_run(load_text):
    text = f"{HEADER}X,60,40\n{HEADER}Y,50,50\n# realigned\n\nZ,90,10\n"
    for title in ("", "# sample rate 5 kHz\n# sample A\n", "gain = [1, high]\n"):
        assert load_text(title + text).to_dict() == load_text(HEADER + FIRST).to_dict()


def test_a_second_header_in_another_order(load_text):
    with pytest.raises(DataError, match=r"line 3.*differs from the first"):
        load_text(f"{HEADER}X,60,40\nsetting,1,0\nZ,10,90\n")


def format_projectors(name, cells):
    rows = zip("HVDR", (700, 300, 1000, 1500), cells, strict=True)
    return f"projector,count,{name}\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)


@pytest.mark.parametrize("name", ["Messdauer", "time", "elapsed", "comment", ""])
@pytest.mark.parametrize(
    "cells",
    [
        ["00:00:30", "00:00:30", "00:01:00", "00:01:30"],
        ["0:30.0", "0:30.0", "1:00.0", "1:30.0"],
        ["0 days 00:00:30", "0 days 00:00:30", "0 days 00:01:00", "0 days 00:01:30"],
        ["30s", "30s", "1 min", "1m30s"],
        ["PT30S", "PT30S", "PT1M", "PT1M30S"],
    ],
)
def test_unequal_time_spans_are_never_dropped(load_text, name, cells):
    text = format_projectors(name, cells)
    with pytest.raises(DataError, match=f"column '{name or '#2'}' (could change|varies)"):
        load_text(text)
    assert load_text(text, columns={2: "duration"}).durations.tolist() == [30, 30, 60, 90]


def test_durations_in_an_unknown_unit(load_text):
    with pytest.raises(DataError, match="'Dauer' could change"):
        load_text(format_projectors("Dauer", [f"{t} Sekunden" for t in (1, 1, 2, 3)]))


@pytest.mark.parametrize(
    "cells", [["14:03:10", "14:03:25", "14:04:00", "14:04:12"], ["00:00:10"] * 4]
)
def test_a_clock_and_equal_time_spans_are_unused(load_text, cells):
    assert load_text(format_projectors("Zeit", cells)).origin.notes == ("Unused columns: 'Zeit'.",)


def test_durations_of_hours_are_no_clock(load_text):
    with pytest.raises(DataError, match="'Zeit' could change"):
        load_text(format_projectors("Zeit", ["01:00:00", "01:30:00", "02:00:00", "03:00:00"]))


@pytest.mark.parametrize("day", ["", "2026-03-01 "])
def test_start_and_end_times_that_imply_unequal_durations(load_text, day):
    def format_table(seconds):
        cells = [f"{day}14:0{k}:00,{day}14:0{k}:{end}" for k, end in enumerate(seconds)]
        return format_projectors("start,end", cells)

    assert len(load_text(format_table([10, 10, 11, 10]))) == 4
    with pytest.raises(DataError, match="unequal durations, from 10 to 30"):
        load_text(format_table([10, 10, 20, 30]))


def test_durations_in_a_workbook(tmp_path):
    from openpyxl import Workbook

    workbook = Workbook()
    workbook.active.append(["projector", "count", "duration"])
    workbook.active.append(["H", 7, datetime.time(0, 0, 30)])
    workbook.active.append(["V", 3, datetime.timedelta(seconds=90)])
    workbook.save(tmp_path / "a.xlsx")
    assert qstkit.load(tmp_path / "a.xlsx").durations == pytest.approx([30, 90])
    frame = pd.DataFrame({"projector": ["H", "V"], "count": [7, 3]})
    frame["duration"] = pd.to_timedelta([30, 90], "s")
    assert qstkit.load(frame).durations.tolist() == [30, 90]
