"""The generic pipeline beside River's detectors and an isolation forest, on SKAB, NAB, ALFA and the IMS bearing run.

    pip install -r benches/requirements-generic.txt
    python benches/generic.py DATA

DATA holds `generic/skab`, `generic/nab`, `generic/ims_bearing` and `flight/alfa`; docs/generic.md says where each comes
from. driftline runs with its defaults. Each peer is tuned on every second SKAB run, and scored on the others too.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from river import anomaly, drift, preprocessing
from sklearn.ensemble import IsolationForest

BINARY = os.environ.get("DRIFTLINE", str(Path(__file__).resolve().parents[1] / "target/release/driftline"))
LABELS = ["anomaly", "changepoint", "field.data"]
TRAINING_ROWS = 400
SKAB_WINDOW_SECONDS = 60
FALSE_ALARM_COST = 0.11
# As for driftline, alarms that fewer calm rows part are one alert.
CALM_ROWS = 6
CHANGES = ["period", "lag", "shape", "slip"]

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


@dataclass(eq=False)
class Run:
    path: Path
    table: pd.DataFrame
    # Rows before this are for learning.
    first_scored: int = TRAINING_ROWS
    # In seconds from the first row.
    windows: list[tuple[float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.seconds: Floats = self.since_start(self.table.index)
        self.values: Floats = self.table.drop(columns=LABELS, errors="ignore").ffill().bfill().to_numpy(float)
        training = self.values[: self.first_scored]
        deviation = training.std(axis=0)
        self.standard: Floats = (self.values - training.mean(axis=0)) / np.where(deviation > 1e-12, deviation, 1)

    def since_start(self, times: Any) -> Floats:
        return np.asarray((pd.to_datetime(times) - self.table.index[0]).total_seconds())

    def scored(self, rows: Rows) -> Floats:
        return self.seconds[rows[rows >= self.first_scored]]


Detector = Callable[[Run], Rows]


def read(path: Path, separator: str = ",", time_format: str | None = None) -> pd.DataFrame:
    table = pd.read_csv(path, sep=separator, index_col=0)
    table.index = pd.to_datetime(table.index, format=time_format)
    return table[~table.index.duplicated()].sort_index()


def skab_runs(folder: Path) -> Iterator[Run]:
    for group in ["valve1", "valve2", "other"]:
        for path in sorted((folder / group).glob("*.csv"), key=lambda path: int(path.stem)):
            run, end = Run(path, read(path, ";")), -np.inf
            for point in run.scored(np.flatnonzero(run.table["changepoint"])):
                # Where two windows overlap, the later one is cut.
                run.windows.append((max(point, end), end := point + SKAB_WINDOW_SECONDS))
            yield run


def nab_runs(folder: Path) -> Iterator[Run]:
    for name, windows in json.loads((folder / "combined_windows.json").read_text()).items():
        table = read(path := next(folder.glob(f"{name}*")))
        run = Run(path, table, min(750, int(0.15 * len(table))))
        run.windows = [(start, end) for start, end in map(run.since_start, windows)]
        yield run


def alfa_runs(folder: Path) -> Iterator[Run]:
    for path in sorted(folder.glob("*.csv*")):
        run = Run(path, read(path))
        faulty = run.seconds[np.flatnonzero(run.table.get("field.data", pd.Series(dtype=float)).fillna(0))]
        run.windows = [(faulty[0], run.seconds[-1])] if len(faulty) else []
        yield run


def skab_credit(lateness: float) -> float:
    """From 1 at the start of a window to a false alarm's cost at its end."""
    fall = (1 + np.tanh(np.pi * (lateness - 0.5)) / np.tanh(np.pi / 2)) / 2
    return float(1 - (1 + FALSE_ALARM_COST) * fall)


def nab_credit(lateness: float) -> float:
    return float(np.tanh(2.5 * (1 - lateness)) / np.tanh(2.5))


class Score(NamedTuple):
    points: float
    found: int
    windows: int
    false: int
    delays: list[float]

    def __str__(self) -> str:
        return f"{self.points:.1f} ({self.found}/{self.windows}, {self.false} false)"


def score(detector: Detector, runs: Sequence[Run], credit: Callable[[float], float]) -> Score:
    """NAB's standard profile: silence scores 0, and finding every window at once 100."""
    total, false, delays = 0.0, 0, []
    for run in runs:
        alerts = run.scored(detector(run))
        is_false = np.ones(len(alerts), bool)
        for start, end in run.windows:
            is_inside = (start <= alerts) & (alerts <= end)
            is_false &= ~is_inside
            if is_inside.any():
                delays.append(float(alerts[is_inside][0] - start))
                total += 1 + credit(delays[-1] / (end - start))
        false += int(is_false.sum())
    windows = sum(len(run.windows) for run in runs)
    return Score(50 * (total - FALSE_ALARM_COST * false) / windows, len(delays), windows, false, delays)


@cache
def driftline(run: Run, options: tuple[str, ...] = ()) -> Rows:
    """The rows at which a novelty or regime alert fires. Neither resolutions nor silences count."""
    command = [BINARY, "replay", "--pipeline", "generic", *options, str(run.path)]
    command += [f"--ignore={label}" for label in LABELS]
    records = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    fired = [record for record in records if record.get("state") == "firing" and record["kind"] != "silence"]
    times = pd.to_datetime([record["time"] for record in fired], utc=True, format="ISO8601").tz_localize(None)
    return np.searchsorted(run.seconds, run.since_start(times))


def starts(alarms: NDArray[np.bool_]) -> Rows:
    rows = np.flatnonzero(alarms)
    return rows[np.diff(rows, prepend=-CALM_ROWS - 1) > CALM_ROWS]


@cache
def drift_alarms(make: Callable[[], Any], run: Run, channel: int) -> NDArray[np.bool_]:
    detector, alarms = make(), np.zeros(len(run.values), bool)
    for row, value in enumerate(run.standard[:, channel].tolist()):
        detector.update(value)
        alarms[row] = detector.drift_detected
    return alarms


@cache
def drift_alerts(make: Callable[[], Any], skip_wanderers: bool, run: Run) -> Rows:
    """One detector for each standardised channel. They assume independent values, so slow channels may be left out."""
    step_power = np.mean(np.diff(run.standard[: run.first_scored], axis=0) ** 2, axis=0)
    steady = np.flatnonzero(step_power > 0.5)
    channels = steady if skip_wanderers and len(steady) else range(run.values.shape[1])
    return starts(np.any([drift_alarms(make, run, channel) for channel in channels], axis=0))


@cache
def forest_scores(run: Run) -> Floats:
    forest = IsolationForest(random_state=0).fit(run.values[: run.first_scored])
    return np.asarray(-forest.score_samples(run.values))


@cache
def half_space_scores(run: Run) -> Floats:
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(window_size=100, seed=0), []
    for values in run.values.tolist():
        reading = dict(enumerate(values))
        scores.append(model.score_one(reading))
        model.learn_one(reading)
    return np.array(scores)


def outlier_alerts(scores: Callable[[Run], Floats], span: int, quantile: float, run: Run) -> Rows:
    """Both edges of each spell above the training rows' quantile, as SKAB's own baselines give change points."""
    smooth = pd.Series(scores(run)).rolling(span, min_periods=1).median().to_numpy()
    is_outlier = smooth > np.quantile(smooth[run.first_scored // 4 : run.first_scored], quantile)
    return starts(np.diff(is_outlier, prepend=False))


def peers() -> dict[str, dict[str, Detector]]:
    """Each peer under every setting that is tried."""

    def grid(**choices: Sequence[float]) -> Iterator[dict[str, Any]]:
        return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))

    def per_channel(kind: Callable[..., Any], **choices: Sequence[float]) -> dict[str, Detector]:
        makers = {str(setting): partial(kind, **setting) for setting in grid(**choices)}
        return {
            f"{name}{', steady channels' * skip}": partial(drift_alerts, make, skip)
            for (name, make), skip in itertools.product(makers.items(), [False, True])
        }

    def thresholded(scores: Callable[[Run], Floats]) -> dict[str, Detector]:
        settings = grid(span=[1, 3, 5, 10, 20, 40], quantile=[0.9, 0.97, 0.99, 1])
        return {str(setting): partial(outlier_alerts, scores, *setting.values()) for setting in settings}

    return {
        "River Page-Hinkley": per_channel(drift.PageHinkley, threshold=[5, 10, 20, 50, 100], delta=[0.005, 0.5, 1, 2]),
        "River ADWIN": per_channel(drift.ADWIN, delta=[0.1, 2e-3, 1e-5, 1e-10, 1e-20], clock=[4, 32]),
        "River KSWIN": per_channel(partial(drift.KSWIN, seed=0), alpha=[1e-4, 1e-7]),
        "River half-space trees": thresholded(half_space_scores),
        "Isolation forest": thresholded(forest_scores),
    }


def metronome(run: Run) -> Rows:
    """Reads no data. Its period does not divide the minutes at which SKAB's faults begin."""
    return np.arange(0, len(run.seconds), 37)


def cyclic_machine(seed: int, rows: int, change: str) -> pd.DataFrame:
    """From row 2,000 on, its rhythm changes in a way that leaves each channel's level and range alone."""
    rng = np.random.default_rng(seed)
    changed = {name: (np.arange(rows) >= 2000) * (name == change) for name in CHANGES}
    phase = 2 * np.pi * np.cumsum(rng.normal(1, 0.1, rows) / (30 + 8 * changed["period"]))
    wander = 3 * pd.Series(rng.normal(size=rows)).ewm(alpha=0.1).mean().to_numpy()
    channels = {
        "current": np.sin(phase) + 0.3 * wander,
        "flow": np.sin(phase - 0.5 - 1.5 * changed["lag"]),
        "pressure": np.where(changed["shape"], np.sin(2 * phase), np.cos(phase)),
        "speed": np.where(changed["slip"], np.sin(1.07 * phase), np.sin(phase + 2)),
        "temperature": wander,
    }
    table = pd.DataFrame(channels, pd.date_range("2024-01-01", periods=rows, freq="s", name="time"))
    return table + rng.normal(0, 0.2, table.shape)


def compare_models(trainer: Path, folder: Path) -> None:
    """The built-in model beside one that was trained on another sound run of the same machine."""
    cyclic_machine(0, 20_000, "none").to_csv(folder / "sound.csv")
    command = [trainer, "--pipeline", "generic", "--out", folder / "model", folder / "sound.csv"]
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    (folder / "config.toml").write_text('[pipelines.generic]\nmodel = "model"')
    runs = []
    for seed, change in enumerate(CHANGES * 10, start=100):
        (table := cyclic_machine(seed, 3000, change)).to_csv(path := folder / f"{seed}.csv")
        runs.append(Run(path, table, first_scored=1, windows=[(2000, 3000)]))
    for name, options in [("Built-in model", []), ("Trained model", [f"--config={folder / 'config.toml'}"])]:
        result = score(partial(driftline, options=tuple(options)), runs, nab_credit)
        delay = f", after a median {np.median(result.delays):.0f} readings" if result.delays else ""
        print(f"{name}: {result.found} of {result.windows} changes of rhythm{delay}; {result.false} false")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--alone", action="store_true", help="leave out the peers, which take minutes")
    parser.add_argument("--trainer", type=Path, help="driftline-train, to show what training adds")
    arguments = parser.parse_args()
    if arguments.trainer:
        with tempfile.TemporaryDirectory() as scratch:
            compare_models(arguments.trainer, Path(scratch))
    folder = arguments.data / "generic"
    skab, nab = list(skab_runs(folder / "skab")), list(nab_runs(folder / "nab"))
    alfa, tuning = list(alfa_runs(arguments.data / "flight/alfa")), skab[::2]
    sound = Run(path := next(folder.glob("skab/anomaly-free/*")), read(path, ";"))
    bearing = Run(path := folder / "ims_bearing/test2_mean_abs.csv", read(path, time_format="%Y.%m.%d.%H.%M.%S"))

    def report(name: str, detector: Detector) -> None:
        print(name, flush=True)
        for title, runs, credit in [("SKAB", skab, skab_credit), ("NAB", nab, nab_credit)]:
            parts = [score(detector, part, credit) for part in (runs[::2], runs[1::2], runs)]
            print(f"  {title}: tuning {parts[0]}; held out {parts[1]}; all {parts[2]}")
        print(f"  SKAB's run without faults: {len(sound.scored(detector(sound)))} alerts")
        faults = score(detector, alfa, nab_credit)
        delay = f", after a median {np.median(faults.delays):.1f} s" if faults.delays else ""
        print(f"  ALFA: {faults.found} of {faults.windows} faults{delay}; {faults.false} false")
        rows = detector(bearing)
        lead = (bearing.seconds[-1] - bearing.scored(rows)[:1]) / 3600
        first = f"the next at row {rows[rows >= TRAINING_ROWS][0]}, {lead[0]:.1f} h before the end" if len(lead) else ""
        print(f"  Bearing: {np.sum(rows < TRAINING_ROWS)} alerts in the first 400 rows; {first or 'none after'}")

    report("driftline", driftline)
    report("An alert every 37 rows, whatever the data", metronome)
    if arguments.alone:
        return
    # A false alarm costs so little that the score alone favours alerting all the time, so peers are tuned both ways.
    allowed = 2 * score(driftline, tuning, skab_credit).false
    for name, settings in peers().items():
        scores = {setting: score(detector, tuning, skab_credit) for setting, detector in settings.items()}
        ranked = sorted(scores, key=lambda setting: -scores[setting].points)
        quiet = min(ranked, key=lambda setting: max(scores[setting].false, allowed))
        report(f"{name}, best with up to twice driftline's false alarms, or else quietest: {quiet}", settings[quiet])
        if ranked[0] != quiet:
            report(f"{name}, best at any cost: {ranked[0]}", settings[ranked[0]])


if __name__ == "__main__":
    main()
