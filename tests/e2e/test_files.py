"""Publishers' files through the commands. `input/tests/formats.rs` has a sample of each format."""

import csv
import gzip
import io
import json
import select
import subprocess
from datetime import UTC, datetime

import pytest

from harness.tools import BINARY, driftline, parse, replay

FOOT, KNOT = 0.3048, 1852 / 3600
NDBC = """\
#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS  TIDE
#yr  mo dy hr mn degT m/s  m/s     m   sec   sec degT   hPa  degC  degC  degC   mi    ft
2021 03 04 00 00  99  5.5  6.3  1.25  8.00  5.00 120  999.0  22.1 999.0  21.8 99.0 99.00
"""


@pytest.fixture
def unsigned(tmp_path):
    config = tmp_path / "config.toml"
    names = ["tide", "battery", "flight", "generic"]
    config.write_text("".join(f'[pipelines.{name}]\nattestation = "none"\n' for name in names))
    return ["publish", "--config", config, "--print", "--pipeline"]


@pytest.fixture
def read(unsigned):
    """Each stream's readings, as `publish` would send them: the seconds since 1970, and the values that are there."""

    def read(pipeline, *arguments, stdin=""):
        streams = {}
        for message in map(parse, driftline(*unsigned, pipeline, *arguments, stdin=stdin).stdout.splitlines()):
            for reading in message["readings"]:
                time = datetime.fromisoformat(reading.pop("timestamp")).timestamp()
                streams.setdefault(message["stream"], []).append((time, present(**reading)))
        return streams

    return read


def present(**values):
    return {name: round(float(value), 6) for name, value in values.items() if value not in (None, "")}


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def text_of(path):
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def rows_of(path, skip=0, **options):
    return list(csv.DictReader(text_of(path).splitlines()[skip:], skipinitialspace=True, **options))


def test_a_file_with_the_newest_row_first_gives_the_same_records(tmp_path):
    table = driftline("simulate", "--days", 45, "--event", "stuck@40").stdout
    header, *rows = table.splitlines()
    (tmp_path / "a.csv").write_text(backwards := "\n".join([header, *reversed(rows)]))
    assert replay(tmp_path / "a.csv") == replay("-", stdin=backwards) == replay("-", stdin=table) != []


def test_a_live_pipe_is_not_held_back_to_see_which_way_it_runs(unsigned):
    command = [str(part) for part in [BINARY, *unsigned, "tide", "-"]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(b"stream,time,level\r\na,2021-03-04T00:00Z,1\r\na,2021-03-04T00:06Z,high\r\n")
        process.stdin.flush()
        assert select.select([process.stderr], [], [], 60)[0] and b"line 3" in process.stderr.readline()
        process.stdin.close()


def test_weather_is_joined_to_the_levels_in_any_order_of_files(read, tmp_path):
    def reply(station, entries):
        (path := tmp_path / f"{station}-{len(entries)}.json").write_text(
            json.dumps({"metadata": {"id": station}, "data": entries}, indent=1)
        )
        return path

    times = ["2021-03-03 23:54", "2021-03-04 00:00", "2021-03-04 00:54", "2021-03-04 01:00"]
    levels = [reply(station, [{"t": time, "v": "1", "s": "0"} for time in times]) for station in "12"]
    wind = reply("1", [{"t": times[2], "s": "20", "d": "180"}])
    streams = read("tide", levels[0], wind, "-", levels[1], stdin=NDBC)
    buoy = {"level": 1, "wind_speed": 5.5, "wind_direction": 99, "pressure": 999, "wave_height": 1.25, "wave_period": 8}
    own = {"level": 1, "wind_speed": 20, "wind_direction": 180}
    assert streams["1"] == list(zip(map(seconds, times), [{"level": 1}, buoy, buoy | own, own], strict=True))
    assert [values for _, values in streams["2"]] == [{"level": 1}, buoy, buoy, {"level": 1}]

    assert "no `level`" in driftline("replay", "--pipeline", "tide", wind).stderr
    assert 'weather of "1" is not needed' in driftline("replay", "--pipeline", "tide", wind, levels[1]).stderr


def test_the_generic_pipeline_takes_a_publishers_channels(read):
    [(_, values)] = read("generic", "--stream=a", "--channel=gust", "--channel=water_temp", "-", stdin=NDBC)["a"]
    assert values == {"gust": 6.3}


def test_an_error_in_place_of_readings_is_shown():
    done = driftline("replay", "--pipeline", "tide", "-", stdin='{"error": {"message": "Wrong Datum"}}', code=2)
    assert "Wrong Datum" in done.stderr and not done.stdout


def test_real_co_ops_files(read, shared):
    folder = shared / "data/tide"
    path = folder / "galveston/pier21_2008_water_level.csv.gz"
    expected = [(seconds(row["Date Time"]), present(level=row["Water Level"])) for row in rows_of(path)]
    assert read("tide", path) == {"pier21_2008_water_level": expected}

    paths = [folder / f"fort_myers/CO-OPS_8725520_{year}.csv.gz" for year in (2002, 2022)]
    expected = []
    for row in (row for path in paths for row in rows_of(path)):
        feet = [float(row[column]) for column in ("Verified (ft)", "Preliminary (ft)") if row[column] != "-"]
        time = seconds(f"{row['Date'].replace('/', '-')} {row['Time (GMT)']}")
        expected.append((time, present(level=feet[0] * FOOT if feet else None)))
    assert read("tide", *paths) == {"8725520": expected}

    paths = [folder / f"ian_2022/8725110_{product}.json" for product in ("verified", "wind")]
    levels, winds = (json.loads(path.read_text())["data"] for path in paths)
    expected = [
        (
            seconds(level["t"]),
            present(level=float(level["v"]) * FOOT, wind_speed=float(wind["s"]) * KNOT, wind_direction=wind["d"]),
        )
        for level, wind in zip(levels, winds, strict=True)
    ]
    assert read("tide", "--unit=level=ft", "--unit=wind_speed=kn", *paths) == {"8725110": expected}

    error = driftline("replay", "--pipeline", "tide", folder / "formats/coops_error_no_data.json", code=2)
    assert "No data was found" in error.stderr


@pytest.mark.parametrize(("name", "site"), [("dover/2006DOV", "Dover"), ("aberdeen/2011ABE", "Aberdeen")])
def test_real_bodc_files(read, shared, name, site):
    path = shared / f"data/tide/{name}.txt.gz"
    expected = [
        (seconds(f"{date.replace('/', '-')} {clock}"), present(level="" if "N" in level else level.rstrip("MT")))
        for _, date, clock, level, _ in (line.split() for line in text_of(path).splitlines()[11:] if line.strip())
    ]
    assert read("tide", path) == {site: expected}


def test_a_real_ndbc_file(read, shared):
    path = shared / "data/tide/galveston/42035h2023.txt.gz"
    columns = {"wind_direction": (5, 999), "wind_speed": (6, 99), "wave_height": (8, 99), "wave_period": (9, 99)}
    columns["pressure"] = (12, 9999)
    expected = [
        (
            datetime(*map(int, row[:5]), tzinfo=UTC).timestamp(),
            {name: float(row[at]) for name, (at, missing) in columns.items() if float(row[at]) != missing},
        )
        for row in map(str.split, text_of(path).splitlines()[2:])
    ]
    assert read("tide", path) == {"42035": expected}


def test_real_uhslc_files(read, shared):
    path = shared / "data/tide/formats/uhslc_h551_last_48_lines.csv"
    rows = [list(map(int, row)) for row in csv.reader(io.StringIO(path.read_text()))]
    expected = [(datetime(*row[:4], tzinfo=UTC).timestamp(), {"level": row[4] / 1000}) for row in rows]
    assert read("tide", path) == {path.stem: expected}

    path, expected = path.with_name("uhslc_erddap_global_hourly_fast.csv"), {}
    for row in rows_of(path):
        hour, level = round(seconds(row["time (UTC)"]) / 3600), int(row["sea_level (millimeters)"]) / 1000
        expected.setdefault(row["uhslc_id"], []).append((3600 * hour, {"level": level}))
    assert read("tide", path) == expected and len(expected) > 1


@pytest.mark.parametrize(
    ("name", "start", "columns"),
    [
        ("arbin_lfp.csv.gz", 1499006353, ["Test_Time", "Voltage", "Current", "Temperature"]),
        ("arbin_empty_index_columns.csv", 1494377253.17, ["Test_Time", "Voltage", "Current", "Temperature"]),
        ("batteryarchive_head.csv", seconds("2010-09-02 14:35:40"), ["Test_Time (s)", "Voltage (V)", "Current (A)"]),
        ("maccor.010.gz", seconds("2019-11-02 23:28:51"), ["Test (Sec)", "Volts", "Amps"]),
        (
            "neware_time_bug.bdf.csv.gz",
            0,
            ["test_time_second", "voltage_volt", "current_ampere", "temperature_t1_celsius"],
        ),
    ],
)
def test_real_cycler_files(read, shared, name, start, columns):
    path = shared / "data/battery/exports" / name
    rows = rows_of(path, skip=1, delimiter="\t") if "maccor" in name else rows_of(path)
    times, values = zip(*read("battery", path)[name.split(".")[0]], strict=True)
    elapsed = [float(row[columns[0]]) for row in rows]
    assert times == pytest.approx([start + time - elapsed[0] for time in elapsed], rel=0, abs=1e-5)
    channels = list(zip(["voltage", "current", "temperature"], columns[1:], strict=False))
    assert list(values) == [present(**{channel: row[column] for channel, column in channels}) for row in rows]


def test_real_cyclers_get_the_capacity_that_they_counted_and_a_clock_fault_costs_only_its_rows(shared):
    def records(name):
        done = driftline("replay", "--pipeline", "battery", shared / "data/battery/exports" / name)
        return list(map(parse, done.stdout.splitlines()))

    assert {record["type"] for record in records("arbin_lfp.csv.gz")} == {"assessment"}
    capacities = [record["capacity_ah"] for record in records("arbin_lfp.csv.gz") if record["type"] == "assessment"]
    # A capacity is counted down to 2.7 V, and this cell goes lower.
    rows = [row for row in rows_of(shared / "data/battery/exports/arbin_lfp.csv.gz") if float(row["Current"]) < -1]
    counted = [float(row["Discharge_Capacity"]) for row in rows if float(row["Voltage"]) >= 2.7][-1]
    assert capacities[-1] == pytest.approx(counted, rel=0.01)
    rows = rows_of(shared / "data/battery/exports/neware_time_bug.bdf.csv.gz")
    faults = {line for line, row in enumerate(rows, 2) if line > 2 and float(row["test_time_second"]) == 0}
    rejected = [record for record in records("neware_time_bug.bdf.csv.gz") if record["type"] == "rejected"]
    assert {record["origin"]["line"] for record in rejected} == faults and len(faults) == 19


def test_a_real_readsb_snapshot(read, shared):
    path = shared / "data/flight/api/readsb_aircraft.json"
    snapshot, streams = json.loads(path.read_text()), read("flight", path)
    scales = {"lat": 1, "lon": 1, "alt_baro": FOOT, "gs": KNOT, "track": 1, "rate": FOOT / 60, "alt_geom": FOOT}
    names = ["latitude", "longitude", "altitude", "ground_speed", "track", "vertical_rate", "geo_altitude"]
    for craft in snapshot["aircraft"]:
        craft["rate"] = craft.get("baro_rate", craft.get("geom_rate"))
        expected = {
            name: craft[key] * scale
            for name, (key, scale) in zip(names, scales.items(), strict=True)
            if craft.get(key) not in (None, "ground")
        }
        if "alt_baro" in craft:
            expected["on_ground"] = craft["alt_baro"] == "ground"
        if expected:
            [(time, values)] = streams.pop(craft["hex"])
            age = snapshot["now"] - time + values.pop("position_age", 0)
            assert values == pytest.approx({name: float(value) for name, value in expected.items()}, abs=1e-6)
            assert age == pytest.approx(craft.get("seen_pos", craft["seen"]), abs=1e-5)
    assert not streams
