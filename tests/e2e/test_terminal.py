"""What a person sees: tables, help and completions."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios

import pytest

from harness.tools import BINARY, driftline, replay


def on_terminal(*arguments, cwd=None, columns=100):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (40, columns))
    command = [str(part) for part in (BINARY, *arguments)]
    with subprocess.Popen(command, stdout=device, stderr=subprocess.DEVNULL, cwd=cwd) as process:
        os.close(device)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(screen, 1 << 16):
                shown += more
    os.close(screen)
    assert process.returncode == 0
    return shown.decode().replace("\r\x1b[2K", "").replace("\r\n", "\n")


@pytest.fixture
def stuck(tmp_path):
    (tmp_path / "stuck.csv").write_text(driftline("simulate", "--event", "stuck@50").stdout)
    return tmp_path / "stuck.csv"


@pytest.mark.parametrize("columns", [80, 150])
def test_a_terminal_gets_a_row_for_each_record(stuck, columns):
    records = replay(stuck)
    header, *lines = on_terminal("replay", "--pipeline", "tide", stuck, columns=columns).splitlines()
    assert header.split() == ["TIME", "(UTC)", "STREAM", "WHAT", "DETAIL"]
    assert max(map(len, lines)) <= columns
    times = [line[:19] for line in lines if not line.startswith(" ")]
    assert times == [record["time"][:19].replace("T", " ") for record in records]
    details = "".join(line[header.index("DETAIL") :] for line in lines).replace(" ", "")
    assert details == "".join(record["summary"] for record in records).replace(" ", "")
    assert any("SENSOR_FAULT" in line for line in lines)


def test_json_can_be_had_on_a_terminal(stuck):
    shown = on_terminal("replay", "--pipeline", "tide", "--json", stuck)
    assert [json.loads(line) for line in shown.splitlines()] == replay(stuck)


def test_a_message_cannot_drive_the_terminal(tmp_path):
    message = {"stream": "a", "readings": [{"timestamp": "2020-01-01T00:00:00Z", "level": 1}]}
    path = tmp_path / "\x1b[31m.jsonl"
    path.write_text(f"{json.dumps(message)}\n{json.dumps(message | {'stream': chr(27) + '[2J'})}\n")
    shown = on_terminal("replay", "--pipeline", "tide", path)
    assert "malformed" in shown
    assert "\x1b" not in shown


def test_an_answer_is_shown_as_its_fields(tmp_path):
    figures = json.loads(driftline("route", "--vehicles", 3, cwd=tmp_path).stdout)
    fields = dict(line.split(maxsplit=1) for line in on_terminal("route", "--vehicles", 3, cwd=tmp_path).splitlines())
    assert (fields["pilot"], fields["arrived"]) == ("router", str(figures["arrived"]))


def commands():
    return [name for name in re.findall(r"^  ([a-z]+)  ", driftline("--help").stdout, re.M) if name != "help"]


def test_help_explains_every_option():
    assert len(commands()) > 10
    for command in commands():
        lines = driftline(command, "-h").stdout.splitlines() + [""]
        for line, following in zip(lines, lines[1:], strict=False):
            if re.fullmatch(r" +(-\w, )?--[\w-]+( <[^>]+>)?\s*(\[default: [^]]*\])?", line):
                assert re.match(r" {10,}\w", following), f"{command}: {line}"


def test_bash_completes_commands_and_options():
    def complete(*words):
        ask = (
            f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _driftline driftline {words[-1]} {words[-2]}"
        )
        script = f'{driftline("completions", "bash").stdout}\n{ask}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout.split()

    assert complete("driftline", "repl") == ["replay"]
    assert complete("driftline", "replay", "--pip") == ["--pipeline"]
