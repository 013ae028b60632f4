"""The release archive, away from the checkout."""

import os
import subprocess
import tarfile

from harness.tools import BINARY, ROOT, parse


def test_the_archive_does_the_main_job_with_nothing_else(tmp_path):
    environment = os.environ | {"DRIFTLINE": str(BINARY)}
    archive = subprocess.check_output([ROOT / "scripts/package", tmp_path], env=environment, text=True).strip()
    subprocess.run(["sha256sum", "--check", f"{archive}.sha256"], cwd=tmp_path, check=True)
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "opt", filter="data")
    [folder] = (tmp_path / "opt").iterdir()

    # With only this on its PATH it can start no pip, and so can fetch nothing.
    for name in ("bin", "home"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/driftline").symlink_to(folder / "driftline")
    bare = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path / "home")}

    def run(script):
        return subprocess.check_output(["/bin/bash", "-ec", script], cwd=tmp_path, env=bare, text=True)

    records = run("driftline simulate --event stuck@50 | driftline replay --pipeline tide -")
    assert "flatline" in {record.get("fault") for record in map(parse, records.splitlines())}
    checked = run(f"cd {folder}; driftline keygen --actor a >keys.toml; driftline check --offline")
    assert f"ONNX Runtime {folder}/libonnxruntime.so" in checked
    assert "_driftline" in run(f"source {folder}/completions/driftline.bash; complete -p driftline")
    assert list((tmp_path / "home").iterdir()) == []

    assert "Microsoft" in (folder / "licenses/onnxruntime/LICENSE").read_text()
    notices = (folder / "licenses/THIRD-PARTY.txt").read_text()
    for name in ("librdkafka/LICENSES.txt", "openssl/LICENSE.txt", "zstd/LICENSE", "\ntimely "):
        assert name in notices
    assert "\nburn " not in notices
