import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.deploy import image
from tests.golden import ROOT
from tests.services.program import COMMAND, invoke


@pytest.fixture(scope="module")
def services(tool):
    return yaml.safe_load(tool("docker-compose", "--profile", "scaled", "config"))["services"]


def mounted(service, path):
    """The repository's file that a container sees at this path."""
    (mount,) = (m for m in service["volumes"] if Path(path).is_relative_to(m["target"]))
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def test_every_service_is_pinned_checked_and_on_loopback(services):
    assert sorted("profiles" in each for each in services.values()) == [False] * 6 + [True] * 3
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"][0] == "CMD"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_the_image_is_pinned_not_root_and_has_its_sources():
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", image.DOCKERFILE, re.M)
    assert image.instruction("USER") == "10001:10001"
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", image.DOCKERFILE, re.M)
    sources = set(" ".join(lines).split())
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / source).exists() for source in sources)


def test_prometheus_loads_the_rules_and_finds_its_neighbours(services, promtool):
    file = mounted(services["prometheus"], "/etc/prometheus/prometheus.yml")
    promtool("check", "config", file)
    config = yaml.safe_load(file.read_text())
    assert config["rule_files"] == ["rules.yml"]
    for job in config["scrape_configs"] + config["alerting"]["alertmanagers"]:
        for found in job.get("dns_sd_configs", []):
            assert f"--listen=0.0.0.0:{found['port']}" in services[found["names"][0]]["command"]
        for listed in job.get("static_configs", []):
            host, port = listed["targets"][0].split(":")
            assert services[host]["ports"][0]["target"] == int(port)
    assert mounted(services["alertmanager"], "/etc/alertmanager/alertmanager.yml").is_file()


def test_grafana_finds_prometheus_and_the_dashboards(services):
    def read(service, path):
        return yaml.safe_load(mounted(services[service], path).read_text())

    grafana, root = services["grafana"], "/etc/grafana/provisioning"
    (source,) = read("grafana", f"{root}/datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    scraping = read("prometheus", "/etc/prometheus/prometheus.yml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
    (provider,) = read("grafana", f"{root}/dashboards/streameval.yml")["providers"]
    files = list(mounted(grafana, provider["options"]["path"]).glob("*.json"))
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounted(grafana, home) in files


def test_the_commands_and_their_health_checks_work(services, kafka, launch, tmp_path):
    service, models = services["streameval"], services["models"]
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    places = {
        re.search("INTERNAL://([^,]+)", advertised)[1]: kafka.address,
        service["volumes"][0]["target"]: tmp_path / "state",
        (config := "/etc/streameval/demo.toml"): mounted(service, config),
    }
    assert mounted(models, config) == places[config]
    port = service["ports"][0]["target"]
    assert f"--listen=0.0.0.0:{port}" in service["command"]  # `launch` overrides it

    simulator = subprocess.Popen([*COMMAND, *image.swapped(models["command"], places)])
    try:
        program = launch(*image.swapped(service["command"], places), env=image.environment())
        program.ready().wait(lambda: len(program.report()["models"]) == 7)
        program.wait(lambda: program.total("comparison_verdict", verdict="mixed"), 90)
        program.wait(lambda: program.window("returns", "settled").get("events"))
        assert set(program.report()["models"]["pets"]["windows"]) == {"1m", "5m", "1h", "all"}
        _, name, *check = image.swapped(models["healthcheck"]["test"], places)
        assert (name, invoke(*check).returncode) == ("streameval", 0)
        assert simulator.poll() is None
    finally:
        simulator.kill()
        simulator.wait()

    _, name, *probe = image.swapped(service["healthcheck"]["test"], {str(port): program.port})
    assert (name, subprocess.run([sys.executable, *probe]).returncode) == ("python", 0)
    assert program.stop() == 0
    assert (tmp_path / "state" / "state.db").exists()


def test_the_scaled_profile_counts_through_its_workers(services, kafka, launch, tmp_path):
    places = {"kafka:19092": kafka.address, "/var/lib/streameval": tmp_path / "state"}

    def start(service):
        given = service["environment"]
        env = dict(zip(given, image.swapped(given.values(), places), strict=True))
        return launch(*image.swapped(service["command"], places), env=image.environment() | env)

    kafka.create("traffic", int(services["kafka"]["environment"]["KAFKA_NUM_PARTITIONS"]))
    simulator = subprocess.Popen([*COMMAND, *image.swapped(services["traffic"]["command"], places)])
    try:
        workers = [start(services["workers"]) for _ in range(3)]
        reader = start(services["reader"]).ready()
        reader.wait(lambda: reader.scrape().find("segment_accuracy", segment="region"))
        assert all(worker.ready().status("/healthz") == 200 for worker in workers)
        assert reader.scrape().total("tally_mismatches_total") == 0
    finally:
        simulator.kill()
        simulator.wait()
