import gzip

import pytest

from assay.factory import Refusal
from assay.factory.markets import price_files
from assay.sandbox.bars import iso
from support import sample

HEADER = "time,open,high,low,close,volume"
ROWS = [
    "2025-01-13T00:00:00Z,10,12,9,11,100",
    "2025-01-13T01:00:00Z,11,13,10,0.1234567890123456e2,200",
    "2025-01-13T02:00:00Z,12,14,11,13,300",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def read(tmp_path, data, name="prices.csv"):
    (path := tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return price_files.read(path)


def with_times(*times):
    return "\n".join([HEADER, *(t + row[20:] for t, row in zip(times, ROWS, strict=True))])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("\n", "\n\n") + ",,,,,\n",
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(HEADER, HEADER.upper()),
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS]),
        with_times(*(f"2025-01-13 0{hour + 2}:00:00+02:00" for hour in range(3))),
        with_times(*(f"13.01.2025 0{hour}:00" for hour in range(3))),
        with_times(*(f"1/13/2025 {hour}:00" for hour in range(3))),
        with_times("1736726400", "1736730000000", "1736733600000000"),
        with_times(*(f"2025.01.13,0{hour}:00" for hour in range(3))).replace("time", "date,time"),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_gives_the_same_bars(tmp_path, text):
    prices = read(tmp_path, text)
    assert (prices.bars.digest(), prices.warnings) == (read(tmp_path, CLEAN).bars.digest(), [])


def test_a_gzipped_file_gives_the_same_bars_to_the_last_bit(tmp_path):
    bars = read(tmp_path, gzip.compress(CLEAN.encode()), "prices.csv.gz").bars
    assert (bars.close.tolist(), bars.bar_seconds) == ([11, 12.34567890123456, 13], 3600)


@pytest.mark.parametrize("stamp", [1735689600000000, 1735689600000])
def test_an_epoch_has_the_unit_that_its_size_shows(tmp_path, stamp):
    assert (
        iso(read(tmp_path, f"{HEADER}\n{stamp},1,1,1,1,1").bars.time[0]) == "2025-01-01T00:00:00Z"
    )


def test_of_a_repeated_time_the_later_row_is_used_with_a_warning(tmp_path):
    prices = read(tmp_path, CLEAN + ROWS[1].replace("200", "250"))
    assert prices.bars.volume.tolist() == [100, 250, 300]
    assert prices.warnings == ["The time of row 3 comes again: the later row is used."]


def test_odd_rows_are_reported_by_number(tmp_path):
    text = CLEAN.replace("11,13,10", "null,13,10").replace("12,14,11", "15,14,11")
    prices = read(tmp_path, text)
    assert len(prices.bars) == 2
    assert [warning.split(":")[0][-5:] for warning in prices.warnings] == ["row 3", "row 4"]


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        ("", "bad_prices", "empty"),
        (HEADER, "bad_prices", "no bars"),
        (b"\xff\xfe\x00\x01", "bad_prices", "UTF-8"),
        (CLEAN.replace("close", "last"), "bad_prices", "no column close"),
        ("My prices\n" + CLEAN, "bad_prices", "Remove any title"),
        (CLEAN.replace("time", "when"), "bad_prices", "No column holds the time"),
        (CLEAN.replace("volume", "close"), "bad_prices", "Two columns"),
        (CLEAN.replace(",13,10", ",13,0"), "bad_prices", "row 3"),
        (CLEAN.replace(",13,10", ",inf,10"), "bad_prices", "row 3"),
        (CLEAN.replace(",13,10", ",13,ten"), "bad_prices", "Row 3: low is 'ten'"),
        (CLEAN.replace(",13,10", ",1,300,10"), "bad_prices", "line 3"),
        (CLEAN.replace(",12,9", ",1,200,9"), "bad_prices", "more cells"),
        (CLEAN.replace("2025-01-13T01", "yesterday"), "bad_time", "Row 3"),
        (with_times("01/02/2025", "02/02/2025", "03/02/2025"), "ambiguous_dates", "year first"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, code, words):
    with pytest.raises(Refusal, match=words) as caught:
        read(tmp_path, data)
    assert caught.value.code == code


def test_a_cut_off_gzip_is_refused(tmp_path):
    with pytest.raises(Refusal, match="cannot be read"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-12], "prices.csv.gz")


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("EURUSD-1h.csv.gz", 17_768, "2020-07-01T00:00:00Z"),
        ("ETHUSD-1d.csv", 1_826, "2018-01-01T00:00:00Z"),
    ],
)
def test_real_files(name, count, first):
    bars = price_files.read(sample("prices", name)).bars
    assert (len(bars), iso(bars.time[0])) == (count, first)


def test_a_late_part_of_a_long_file_settles_its_dates_and_has_its_row_numbers(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(price_files, "_ROWS_AT_A_TIME", 2)
    text = with_times("01/02/2025", "02/02/2025", "13/02/2025")
    assert iso(read(tmp_path, text).bars.time[0]) == "2025-02-01T00:00:00Z"
    with pytest.raises(Refusal, match="row 4"):
        read(tmp_path, text.replace("12,14,11", "12,14,0"))
