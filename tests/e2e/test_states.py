"""Cells, aircraft and generic streams that earlier builds saved still open. tests/make_states.py wrote them."""

import gzip

import pytest

from harness.tools import ROOT

NEWEST = {
    ("battery", "cell"): "2020-01-02",
    ("flight", "flight-0"): "2020-01-01T00:1",
    ("generic", "pump"): "2024-01-01T00:14:59",
}


@pytest.mark.parametrize("fixture", sorted(ROOT.glob("tests/fixtures/states-*")), ids=lambda path: path.name)
def test_saved_streams_open(site, fixture):
    site.configure("pipelines.battery")
    site.configure("pipelines.flight")
    site.configure("pipelines.generic", channels=["flow", "heat"])
    site.start().ready()
    for (pipeline, stream), newest in NEWEST.items():
        (site.folder / "saved").write_bytes(gzip.decompress((fixture / f"{pipeline}.state.gz").read_bytes()))
        assert site.command("ctl", "import", "saved") == {"imported": 1}
        state = site.command("inspect", "--pipeline", pipeline, "--stream", stream)
        assert state["monitor"]["newest_reading"].startswith(newest)
