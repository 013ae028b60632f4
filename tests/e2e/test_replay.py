"""The commands that need no Kafka."""

import gzip
import json
import subprocess

import pytest

from harness import feeds
from harness.tools import BINARY, ROOT, driftline, replay


@pytest.fixture(scope="module")
def table():
    return driftline("simulate", "--days", 45, "--event", "stuck@40").stdout


def of_type(kind, records):
    return [record for record in records if record["type"] == kind]


def with_levels(table, change):
    header, *rows = (row.rpartition(",") for row in table.splitlines())
    changed = (f"{start},{change(number, float(level))}" for number, (start, _, level) in enumerate(rows))
    return "\n".join(["".join(header), *changed])


@pytest.mark.parametrize("options", ["--workers 1", "--workers 4", "--workers 2 --serialise-exchange"])
def test_workers_change_nothing_not_even_the_order(story, options):
    assert feeds.replayed(story.folder, story.messages, *options.split()) == story.records


def test_files_as_people_save_them_give_the_same_records(table, tmp_path):
    header, rows = table.split("\n", 1)
    spellings = {
        "excel.csv": ("Gauge export\r\n\r\n" + header.title() + "\r\n" + rows.replace("\n", "\r\n")).encode(
            "utf-8-sig"
        ),
        "german.csv": table.replace(",", ";").replace(".", ",").replace("T", " ").replace("Z", "").encode(),
        "unicode.txt": (table.replace(",", "\t") + "\t\t\n").encode("utf-16"),
        "packed": gzip.compress(table.encode()),
    }
    expected = replay("--scores", "-", stdin=table)
    assert of_type("verdict", expected)
    for name, contents in spellings.items():
        (tmp_path / name).write_bytes(contents)
        assert replay("--scores", tmp_path / name) == expected, name


def test_a_bad_row_is_named_and_the_rest_is_kept(table):
    lines = table.splitlines()
    spoilt = "\n".join([*lines[:99], "gauge-0,yesterday,1", *lines[99:]])
    records = replay("-", stdin=spoilt)
    [rejected] = of_type("rejected", records)
    assert rejected["origin"]["line"] == 100 and "yesterday" in rejected["detail"]
    assert [record for record in records if record != rejected] == replay("-", stdin=table)
    published = driftline("publish", "--pipeline", "tide", "--print", "-", stdin=spoilt, code=2)
    assert "--actor" in published.stderr


def test_what_publish_signs_is_what_the_table_held(table, tmp_path):
    (tmp_path / "keys.toml").write_text(driftline("keygen", "--actor", "a", cwd=tmp_path).stdout)
    options = ["publish", "--pipeline", "tide", "--print", "-"]
    signed = driftline(*options, "--actor", "a", "--batch", 7, stdin=table, cwd=tmp_path).stdout
    records = replay("--keys", "keys.toml", "-", stdin=signed, cwd=tmp_path)
    about_streams = [record["id"] for record in records if record["type"] != "trust"]
    assert about_streams == [record["id"] for record in replay("-", stdin=table)]
    assert driftline(*options, stdin=signed).stdout == signed
    assert "never replaced" in driftline("keygen", "--actor", "a", cwd=tmp_path, code=2).stderr


def test_windows_that_all_fall_in_one_cluster_show_no_drift(table):
    hourly = driftline("simulate", "--days", 400, "--minutes", 60).stdout
    done = driftline("replay", "--pipeline", "reference", "--scores", "-", stdin=with_levels(hourly, lambda *_: 0.1))
    records = [json.loads(line) for line in done.stdout.splitlines()]
    settled = of_type("score", records)[10:]
    assert len({score["cluster"] for score in settled}) == 1 and settled[-1]["jsd"] < 0.02
    assert all(score["psi"] is not None for score in settled)
    assert "regime" not in {alert["kind"] for alert in of_type("alert", records)}


def test_one_step_change_is_one_regime_alert():
    hourly = driftline("simulate", "--days", 900, "--minutes", 60).stdout
    stepped = with_levels(hourly, lambda hour, _: 0.1 * (hour % 5) + (2 if hour > 600 * 24 else 0))
    done = driftline("replay", "--pipeline", "reference", "-", stdin=stepped)
    alerts = [json.loads(line) for line in done.stdout.splitlines()]
    [fired] = [alert for alert in alerts if (alert["kind"], alert["state"]) == ("regime", "firing")]
    assert "2021-08-23" < fired["time"] < "2021-11"


def test_missing_values_are_insufficient_and_repeated_times_are_refused(table):
    holed = with_levels(table, lambda number, level: "" if 20 * 240 <= number < 30 * 240 else level)
    records = replay("--scores", "-", stdin=holed + "\n" + table.splitlines()[-1])
    insufficient = [score for score in of_type("score", records) if score["insufficient"]]
    assert len(insufficient) >= 8 and {score["cluster"] for score in insufficient} == {None}
    assert [record["reason"] for record in of_type("rejected", records)] == ["late"]


def test_an_absurd_value_is_a_range_fault_and_stays_out_of_the_baseline(table):
    clean = replay("--scores", "-", stdin=table)
    records = replay("--scores", "-", stdin=with_levels(table, lambda number, level: 654 if number == 6000 else level))
    assert "range" in {verdict["fault"] for verdict in of_type("verdict", records)}
    assert any(score["suspect"] for score in of_type("score", records) if "01-26" < score["time"][5:] < "01-31")
    after = [
        [score["novelty"] for score in of_type("score", run) if score["time"][5:] > "02-03"] for run in (clean, records)
    ]
    assert after[1] == pytest.approx(after[0], abs=0.1)


def test_an_endless_line_is_refused_in_little_memory():
    script = f"""(echo '{{"stream": "'; head -c 2G /dev/zero) | (ulimit -d 500000; {BINARY} replay --pipeline tide -)"""
    done = subprocess.run(["bash", "-c", script], capture_output=True, check=True)
    assert [json.loads(line)["reason"] for line in done.stdout.splitlines()] == ["malformed", "too_large"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("dployment = 'x'", "unknown field `dployment`"),
        ("[kafka]\npartitions = 0", "kafka.partitions"),
        ("[kafka]\nproperties = { 'sasl.password' = hunter2 }", "line 2"),
        ("[pipelines.rivers]", "no kind is named"),
        ("keys = 'absent.toml'", "driftline keygen"),
    ],
)
def test_a_bad_config_names_its_cause_and_no_secret(tmp_path, line, cause):
    (tmp_path / "config.toml").write_text(f"{line}\n[pipelines.tide]")
    said = driftline("check", "--offline", cwd=tmp_path, code=2).stderr
    assert cause in said and "help:" in said and "hunter2" not in said


def test_the_annotated_config_shows_the_defaults(table):
    assert replay("--config", ROOT / "config.toml", "-", stdin=table) == replay("-", stdin=table)


@pytest.mark.parametrize("first_empty", [0, 5000])
def test_empty_readings_are_a_silence(table, first_empty):
    emptied = with_levels(table, lambda number, level: "" if first_empty <= number < 6000 else level)
    silences = [alert for alert in of_type("alert", replay("-", stdin=emptied)) if alert["kind"] == "silence"]
    assert [alert["state"] for alert in silences] == ["firing", "resolved"]
    assert silences[0]["time"] < "2020-01-22" and silences[1]["time"] == "2020-01-26T00:00:00Z"


def test_rows_with_the_wrong_year_cost_only_themselves(table):
    lines = table.splitlines()
    lines[500:600] = [line.replace("2020", "2021") for line in lines[500:600]]
    records = replay("-", stdin="\n".join(lines))
    assert {record["reason"] for record in of_type("rejected", records)} == {"wild_timestamp"}
    assert "flatline" in {verdict["fault"] for verdict in of_type("verdict", records)}


def test_a_key_file_in_the_wrong_place_is_never_quoted(tmp_path):
    driftline("keygen", "--actor", "a", cwd=tmp_path)
    seed = json.loads((tmp_path / "a.key").read_text())["seed"]
    for options in [["a.key"], ["--keys", "a.key", "-"], ["--config", "a.key", "-"]]:
        done = driftline("replay", "--pipeline", "tide", *options, cwd=tmp_path, code=2)
        assert seed[:16] not in done.stdout + done.stderr
