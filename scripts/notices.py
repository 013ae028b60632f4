"""Prints the licences of all that goes into the program: its crates, the C libraries in them, and vendored files."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"(.*\.)?(licen[sc]e|copying|copyright|notice)(?!.*\.(rs|c|h|py|sh|go|toml|yml)$)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def notices(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if NOTICE.match(path.name) and path.is_file())


def main() -> None:
    # Build dependencies count, since OpenSSL's source is one.
    tree = cargo("tree", "--package=driftline", "--edges=normal,build", "--prefix=none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))["packages"]

    print("driftline is built with these crates. The source of each is at https://crates.io/crates/NAME.\n")
    files = [(str(path), path) for path in notices(Path("src"))]
    for package in packages:
        if package["source"] and (package["name"], f"v{package['version']}") in used:
            authors = ", ".join(package["authors"])
            print(f"{package['name']} {package['version']}: {package['license'] or 'see below'}. {authors}".strip())
            folder = Path(package["manifest_path"]).parent
            files += [(str(path.relative_to(folder.parent)), path) for path in notices(folder)]

    names_by_text = defaultdict(list)
    for name, path in files:
        names_by_text[path.read_text(errors="replace").strip()].append(name)
    for text, names in names_by_text.items():
        print("", "=" * 80, *names, "-" * 80, text, sep="\n")


if __name__ == "__main__":
    main()
