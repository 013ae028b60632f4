"""`driftline route`, as its user runs it."""

import csv
from xml.etree import ElementTree

import pytest

from harness.tools import driftline, parse

NAME = 'a <b>, "c" & d'
CITY = f"""name = '{NAME}'
size = [2000, 1000]
wind = {{ speed = 6, from = 250 }}
trips = [{{ name = '{NAME}', from = [100, 500], to = [1900, 500] }}, {{ from = [1900, 500], to = [100, 500] }}]
no_fly = [{{ name = '{NAME}', centre = [1000, 500], radius = 250 }}]
buildings = [{{ corners = [[480, 0], [520, 0], [520, 1000], [480, 1000]], height = 45 }}]
"""


def route(*options, cwd):
    summary = parse(driftline("route", *options, cwd=cwd).stdout)
    assert summary.pop("decision_microseconds") > 0
    return summary


def test_a_saved_city_flies_as_the_generated_one_did_and_needs_the_shield(tmp_path):
    generated = route("--seed", 3, "--save-city", "city.toml", cwd=tmp_path)
    assert generated["arrived"] >= 48 and generated["vetoes"] > 0 and not any(generated["violations"].values())
    assert route("city.toml", "--out", "again.svg", cwd=tmp_path) == generated
    assert (tmp_path / "again.svg").read_bytes() == (tmp_path / "route.svg").read_bytes()
    assert route("city.toml", "--no-shield", cwd=tmp_path)["violations"]["separation"] > 0


@pytest.mark.parametrize(("pilot", "encoding"), [("router", "utf-8-sig"), ("astar", "utf-16")])
def test_the_users_city_is_flown_round_its_zone_and_over_its_wall(tmp_path, pilot, encoding):
    (tmp_path / "city.toml").write_text(CITY, encoding=encoding, newline="\r\n")
    assert route("city.toml", "--pilot", pilot, "--waypoints", "way.csv", cwd=tmp_path)["arrived"] == 2

    rows = list(csv.DictReader((tmp_path / "way.csv").read_text().splitlines()))
    assert {row["trip"] for row in rows} == {NAME, "1"}
    for east, north, altitude in ([float(row[axis]) for axis in ("east", "north", "altitude")] for row in rows):
        assert abs(complex(east - 1000, north - 500)) > 250 and (abs(east - 500) > 50 or altitude >= 55)
    texts = [element.text or "" for element in ElementTree.parse(tmp_path / "route.svg").iterfind(".//{*}text")]
    assert texts[0] == NAME and "Advisory" in texts[1] and NAME in texts[2:]


@pytest.mark.parametrize(
    ("change", "options", "complaint"),
    [
        (("speed", "sped"), [], "line 3: unknown field `sped`"),
        (("[2000, 1000]", "[2000, 1e6]"), [], "`size` holds 1000000"),
        (("radius = 250", "radius = 900"), [], "`trips[0]`: [100.0, 500.0] is in a cell that a no-fly zone touches"),
        (("radius = 250", "radius = 600"), [], "no route leads"),
        ((", radius = 250", ""), [], "`no_fly[0]` is neither a polygon nor a circle"),
        (("", ""), ["--waypoints", "city.toml"], "not one that this command reads"),
        (("", ""), ["--out", "map.png"], "the picture is SVG"),
        (("", ""), ["--router", "city.toml"], "driftline-train"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, change, options, complaint):
    (tmp_path / "city.toml").write_text(CITY.replace(*change))
    assert complaint in driftline("route", "city.toml", *options, cwd=tmp_path, code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["city.toml"]


def test_a_misplaced_zone_is_refused_and_a_city_is_not_overwritten(tmp_path):
    for zone in ["centre = [500, 1900]\nradius = 200", "centre = [-0.12, 51.5]\nradius = 0.25"]:
        (tmp_path / "own.toml").write_text(text := f"size = [2000, 1000]\n[[no_fly]]\n{zone}")
        assert "no_fly[0]` lies outside" in driftline("route", "own.toml", cwd=tmp_path, code=2).stderr
    assert "exists" in driftline("route", "--save-city", "own.toml", cwd=tmp_path, code=2).stderr
    assert (tmp_path / "own.toml").read_text() == text
