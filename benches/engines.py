"""How each engine is fetched and started."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness.deployment import Deployment, Process
from harness.tools import ROOT

HERE = ROOT / "benches"
MODEL = ROOT / "pipelines/src/tide/model"
FLINK, QUIX = ROOT / "target/peers/flink", ROOT / "target/peers/quix"
ENGINES = ["driftline", "flink", "bytewax", "quix", "bytewax-streaming"]
# The last has driftline's streaming model, and is there to show the engine's own share of the gain.
PEERS = ENGINES[1:-1]


def build_flink() -> None:
    copy = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
    fetch = ["mvn", "--batch-mode", "--quiet", "--file", f"{HERE}/flink/pom.xml", copy, f"-DoutputDirectory={FLINK}"]
    subprocess.run(fetch, check=True, stdout=sys.stderr)
    sources = map(str, HERE.glob("flink/*.java"))
    subprocess.run(["javac", "--release", "17", "-cp", f"{FLINK}/*", "-d", str(FLINK), *sources], check=True)


def build_quix() -> None:
    subprocess.run([sys.executable, "-m", "venv", QUIX], check=True)
    options = ["--quiet", "--disable-pip-version-check", "--requirement", f"{HERE}/requirements-quix.txt"]
    subprocess.run([f"{QUIX}/bin/pip", "install", *options], check=True, stdout=sys.stderr)


def refresh(folder: Path, sources: str, build: Callable[[], None], tools: dict[str, str]) -> None:
    """Builds the folder again if the files that match `sources` have changed."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(HERE.glob(sources)))).hexdigest()
    if (folder / digest).exists():
        return
    if missing := [package for tool, package in tools.items() if not shutil.which(tool)]:
        sys.exit(f"{folder.name} cannot be built; on Debian: apt-get install {' '.join(missing)}")
    print(f"Fetching {folder.name} into {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    build()
    (folder / digest).touch()


def prepare(engines: list[str]) -> None:
    if "flink" in engines:
        refresh(FLINK, "flink/*.*", build_flink, {"mvn": "maven", "javac": "default-jdk-headless"})
    if "quix" in engines:
        refresh(QUIX, "requirements-quix.txt", build_quix, {})


def start(engine: str, site: Deployment, commit_seconds: float) -> Process:
    topics = site.broker.address, site.input, site.topic("scores")
    match engine:
        case "driftline":
            return site.start()
        case "flink":
            # The heap that Flink gives a task manager by default, under the collector that takes the least CPU.
            # Compiler threads must not come and go, or their time could not be told from the rest.
            java = ["java", "-Xmx512m", "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads"]
            java += [f"-Djava.io.tmpdir={site.folder}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
            return site.spawn(*java, "-cp", f"{FLINK}:{FLINK}/*", "ReferenceJob", *topics, commit_seconds, MODEL)
        case "quix":
            return site.spawn(QUIX / "bin/python", "-m", "quix_job", *topics, commit_seconds)
        case _:
            flow = f"bytewax_job:build{(*topics, engine == 'bytewax-streaming')!r}"
            return site.spawn(sys.executable, "-m", "bytewax.run", flow)
