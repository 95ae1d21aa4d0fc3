"""Real Ray clusters on loopback, which each test starts and stops."""

import ipaddress
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from relayloop.execution.ray_cluster import connect_to_cluster, isolate_new_nodes

ray = pytest.importorskip("ray")

API_KEY = "sk-test-0123456789"
# It prints whether the cluster at its argument answers it.
CLIENT_SOURCE = """
import sys
from ray._raylet import GcsClient
try:
    GcsClient(address=sys.argv[1]).get_all_node_info(timeout=20)
except Exception as error:
    print(type(error).__name__, error)
else:
    print("accepted")
"""
RULE_SOURCE = """
import os
from pathlib import Path


def create_rule():
    def update_trust(trust, encounter):
        Path("worker-cache.txt").write_text(os.environ["RELAYLOOP_CACHE"])
        return trust

    return update_trust
"""
SCENARIO_TEXT = """
model = "served"
world.count = 1
trust.rule = "rules:create_rule"
models.served = {{ url = "{url}", name = "mock" }}
"""


def list_files_containing(directory, text):
    paths = list(filter(Path.is_file, Path(directory).rglob("*")))
    assert paths
    return [path for path in paths if text.encode() in path.read_bytes()]


def list_listening_addresses():
    addresses = set()
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            connections = process.net_connections("tcp")
            addresses |= {item.laddr.ip for item in connections if item.status == "LISTEN"}
    return [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in addresses]


def test_a_private_cluster_is_authenticated_and_on_loopback_after_ray_was_imported(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    ray._raylet.Config.initialize("")
    initial_mode = ray._raylet.get_authentication_mode()
    initial_environment = dict(os.environ)
    with connect_to_cluster(address=True):
        assert ray.get(ray.remote(lambda: 1).remote()) == 1
        addresses = list_listening_addresses()
        assert addresses
        assert all(address.is_loopback for address in addresses), addresses
        command = [sys.executable, "-c", CLIENT_SOURCE, ray.get_runtime_context().gcs_address]
        client = subprocess.run(command, env=initial_environment, capture_output=True, text=True)
        assert "authenticat" in client.stdout.lower(), client
        token = os.environ["RAY_AUTH_TOKEN"]
        session_directory = ray._private.worker._global_node.get_session_dir_path()
    assert list_files_containing(session_directory, token) == []
    assert "RAY_AUTH_TOKEN" not in os.environ
    assert ray._raylet.get_authentication_mode() == initial_mode


def test_a_study_waits_for_a_node_and_gives_it_the_key_and_the_cache(server, monkeypatch):
    from ray.cluster_utils import Cluster

    Path("rules.py").write_text(RULE_SOURCE)
    Path("study.toml").write_text(SCENARIO_TEXT.format(url=server.url))
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with isolate_new_nodes(), ExitStack() as stack:
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        head = cluster.add_node(num_cpus=0, include_dashboard=False)
        program = "from relayloop.cli.main import main; main()"
        options = ["--out", "out", "--ray", cluster.address]
        settings = {"RELAYLOOP_API_KEY": API_KEY, "RELAYLOOP_CACHE": str(Path("cache").absolute())}
        driver = subprocess.Popen(
            [sys.executable, "-c", program, "run", "study.toml", *options],
            env=os.environ | settings,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(driver)
        stack.callback(driver.kill)
        assert any("no node with a CPU; waiting" in line for line in driver.stderr)
        cluster.add_node(num_cpus=1)
        errors = driver.communicate(timeout=120)[1]
        assert driver.returncode == 0, errors
    assert {headers["Authorization"] for _, headers in server.requests} == {f"Bearer {API_KEY}"}
    assert Path("worker-cache.txt").read_text() == settings["RELAYLOOP_CACHE"]
    assert list_files_containing(head.get_session_dir_path(), API_KEY) == []
    assert list_files_containing(".", API_KEY) == []
