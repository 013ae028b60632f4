"""Several processes as one engine."""

import signal
import socket
import subprocess

import pytest

from harness.tools import driftline, free_port, wait_for


@pytest.fixture
def addresses(site):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    site.share_key()
    site.configure("cluster", peers=addresses)
    return addresses


def start_peer(site, address, **options):
    peer = site.peer(address, **options)
    wait_for("the peer", lambda: "waiting for the engine" in peer.log())
    return peer


def wait_for_peers(site, count):
    wait_for(f"{count} peers", lambda: site.engine.metric("peers", state="working") == count and site.engine.is_ready())


def test_three_processes_give_what_one_does_and_one_loads_their_snapshot(site, story, addresses):
    peers = [start_peer(site, address) for address in addresses]
    site.send(story.first + [("x", b"junk")] * 9)
    site.start("--workers", 2)
    site.settle()
    assert site.engine.metric("peers", state="working") == 2
    for stream in story.streams:
        assert site.command("inspect", "--pipeline", "tide", "--stream", stream)["messages"] == len(story.first) / 6
    site.engine.stop()
    for peer in peers:
        peer.stop()
    site.send(story.second)
    site.start("--workers", 1)
    story.check(site)
    assert [record["first_bytes"] for record in site.records("rejected")] == ["junk"] * 9


def test_a_frozen_and_a_dead_peer_are_left_out_until_they_return(site, story, addresses):
    frozen, dead = (start_peer(site, address) for address in addresses)
    site.start("--workers", 1).ready()
    site.send(story.first[:700])
    frozen.popen.send_signal(signal.SIGSTOP)
    site.send(story.first[700:])
    wait_for_peers(site, 1)
    site.send(story.second[:700])
    dead.kill()
    wait_for_peers(site, 0)
    frozen.popen.send_signal(signal.SIGCONT)
    start_peer(site, addresses[1])
    wait_for_peers(site, 2)
    site.send(story.second[700:])
    story.check(site)


def test_strangers_are_ignored(site, story, addresses):
    driftline("keygen", "--actor", "stranger", cwd=site.folder)
    start_peer(site, addresses[0])
    impostor = start_peer(site, addresses[1], key="stranger.key")
    host, port = addresses[0].split(":")
    probes = [socket.create_connection((host, int(port))) for _ in range(3)]
    probes[0].sendall(b"GET / HTTP/1.1\r\n\r\n")
    probes[1].sendall(b"\x00\x30" + bytes(48))
    site.send(story.messages)
    site.start()
    story.check(site)
    assert site.engine.metric("peers", state="working") == 1 and site.engine.metric("recoveries_total") == 0
    assert "working as" not in impostor.log()
    assert probes[1].recv(1) == b""


def test_peers_that_cannot_reach_each_other_are_left_out(site, story, addresses):
    starved, _ = (start_peer(site, address) for address in addresses)
    # It has files enough for the engine's three links, and none for the other peer.
    subprocess.run(["prlimit", "--pid", str(starved.popen.pid), "--nofile=7"], check=True)
    site.send(story.messages)
    site.start()
    wait_for("the engine to go on alone", lambda: "keep failing" in site.engine.log())
    story.check(site)
