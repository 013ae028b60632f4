"""Times `replay` on the same simulated readings as a plain table and in each publisher's format."""

import argparse
import csv
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from commands import run, seconds
from harness.tools import BINARY

FOOT, KNOT = 0.3048, 1852 / 3600
MOTION = ["latitude", "longitude", "altitude", "ground_speed", "track", "vertical_rate"]
Row = dict[str, Any]
Writer = Callable[[list[Row]], Iterable[str]]


def table(header: str, line: str) -> Writer:
    return lambda rows: [*header.splitlines(), *(line.format(**row) for row in rows)]


def coops_json(rows: list[Row]) -> Iterator[str]:
    """A reply for each month."""
    for _, month in groupby(rows, lambda row: row["time"].month):
        entries = [
            {"t": f"{it['time']:%F %R}", "v": it["level"], "s": "0.010", "f": "0,0,0,0", "q": "v"} for it in month
        ]
        yield json.dumps({"metadata": {"id": "1234567"}, "data": entries})


def motion(row: Row, feet: bool) -> list[float | None]:
    scales = [1, 1, FOOT, KNOT, 1, FOOT / 60] if feet else [1] * 6
    return [round(float(row[name]) / by, 6) if row[name] else None for name, by in zip(MOTION, scales, strict=True)]


def readsb(rows: list[Row]) -> Iterator[str]:
    unread = {"type": "adsb_icao", "flight": "ABC123  ", "squawk": "1000", "emergency": "none", "category": "A3"}
    figures = dict.fromkeys(
        ["nav_qnh", "nav_altitude_mcp", "nic", "rc", "nac_p", "nac_v", "sil", "messages", "rssi"], 10
    )
    for now, seen in groupby(rows, lambda row: row["unix"]):
        aircraft = [
            dict(zip(["lat", "lon", "alt_baro", "gs", "track", "baro_rate"], motion(row, feet=True), strict=True))
            | {"hex": row["stream"], "seen_pos": 0, "seen": 0, **unread, **figures}
            for row in seen
        ]
        yield json.dumps({"now": now, "aircraft": aircraft}, separators=(",", ":"))


def traces(rows: list[Row]) -> Iterator[str]:
    for icao, flight in groupby(sorted(rows, key=lambda row: row["stream"]), lambda row: row["stream"]):
        points = [(row["unix"] - rows[0]["unix"], motion(row, feet=True)) for row in flight]
        trace = [[after, *values[:5], 0, values[5], None, "adsb_icao", None] for after, values in points]
        yield json.dumps({"icao": icao, "timestamp": rows[0]["unix"], "trace": trace}, separators=(",", ":"))


def opensky(rows: list[Row]) -> Iterator[str]:
    for now, seen in groupby(rows, lambda row: row["unix"]):
        states = [
            [icao, "ABC123  ", "Country", now, now, lon, lat, altitude, False, *rest, None, None, "1000", False, 0]
            for icao, (lat, lon, altitude, *rest) in ((row["stream"], motion(row, feet=False)) for row in seen)
        ]
        yield json.dumps({"time": now, "states": states}, separators=(",", ":"))


FORMATS: dict[str, dict[str, Writer]] = {
    "tide --days 1500 --weather": {
        "co-ops.csv": table(
            "Date Time, Water Level, Sigma, O or I (for verified), F, R, L, Quality ",
            "{time:%F %R},{level},0.004,0,0,0,0,v",
        ),
        "co-ops.json": coops_json,
        "bodc.txt": table("Site: A\nCycle Date Time ASLVBG02 Residual", "{n:6}) {time:%Y/%m/%d %T} {level:>10}M  0.1M"),
        "ndbc.txt": table(
            "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS  TIDE",
            "{time:%Y %m %d %H %M} {wind_direction} {wind_speed}  6.3 99.00 99.00 99.00 999 {pressure}"
            "  22.1 999.0  21.8 99.0 {feet:.2f}",
        ),
        "uhslc.csv": table("sea_level (m),time (UTC),uhslc_id", "{level},{timestamp},7"),
        "newest-first.csv": lambda rows: table("stream,timestamp,level", "{stream},{timestamp},{level}")(rows[::-1]),
    },
    "battery --cycles 400": {
        "arbin.csv": table(
            "Data_Point,Test_Time,DateTime,Current,Voltage,Temperature",
            "{n},{elapsed},{unix:.0f},{current},{voltage},{temperature}",
        ),
        "maccor.txt": table(
            "Rec#\tTest (Sec)\tAmps\tVolts\tState\tDPt Time\tTemp 1" + "\tVAR" * 30,
            "{n}\t{elapsed}\t{current}\t{voltage}\tC\t{time:%m/%d/%Y %T}\t{temperature}" + "\t0.00000" * 30,
        ),
        "cell.bdf": table(
            "test_time_second,voltage_volt,current_ampere,temperature_t1_celsius",
            "{elapsed},{voltage},{current},{temperature}",
        ),
    },
    "flight --streams 100": {
        "aircraft.json": readsb,
        "traces.json": traces,
        "opensky.json": opensky,
        "opensky.csv": table(
            "time,icao24,lat,lon,baroaltitude,velocity,heading,vertrate,callsign,lastposupdate,lastcontact",
            ",".join(["{unix:.0f},{stream}", *(f"{{{name}}}" for name in MOTION), "ABC123  ,{unix},{unix}"]),
        ),
    },
}


def simulate(folder: Path, options: str) -> list[Row]:
    run(folder, f"simulate --pipeline {options}", "plain.csv")
    rows: list[Row] = list(csv.DictReader((folder / "plain.csv").read_text().splitlines()))
    for number, row in enumerate(rows):
        time = datetime.fromisoformat(row["timestamp"])
        row.update(n=number, time=time, unix=time.timestamp(), feet=float(row.get("level") or 0) / FOOT)
        row["elapsed"] = round(row["unix"] - rows[0]["unix"], 3)
    return sorted(rows, key=lambda row: row["unix"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m formats", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(f"{'readings':>9}{'MB':>6}{'s':>7}{'CPU s':>7}")
    for options, writers in FORMATS.items():
        with tempfile.TemporaryDirectory() as scratch:
            rows = simulate(folder := Path(scratch), options)
            for name in ["plain.csv", *writers]:
                if name in writers:
                    (folder / name).write_text("\n".join(writers[name](rows)))
                command = f"replay --pipeline {options.split()[0]} {name}"
                said = subprocess.run([BINARY, *command.split()], cwd=folder, capture_output=True, text=True).stderr
                if f"Read {len(rows)} readings" not in said:
                    raise SystemExit(f"{name} has {len(rows)} readings, but:\n{said}")
                wall, cpu = seconds(folder, command, rounds)
                size = (folder / name).stat().st_size / 1e6
                print(f"{len(rows):9}{size:6.0f}{wall:7.2f}{cpu:7.2f}  {command}", flush=True)


if __name__ == "__main__":
    main()
