import os

import pytest
import yaml

from tests.deploy import image
from tests.golden import ROOT

BASE = ROOT / "deploy" / "kubernetes"


def build(tool, directory):
    return {o["kind"]: o for o in yaml.safe_load_all(tool("kustomize", "build", directory))}


@pytest.fixture(scope="module")
def objects(tool):
    return build(tool, BASE)


@pytest.fixture
def pod(objects):
    return objects["StatefulSet"]["spec"]["template"]


def test_the_monitor_reaches_the_pod_even_when_it_is_not_ready(objects, pod):
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert service["spec"]["publishNotReadyAddresses"]
    (port,) = service["spec"]["ports"]
    assert port["name"] == monitor["endpoints"][0]["port"]
    assert port["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    assert "streameval" in service["metadata"]["name"]
    assert objects["PrometheusRule"]["spec"]["groups"]


def test_the_pod_is_restricted_and_runs_as_the_images_user(pod):
    shared, container = (
        pod["spec"]["securityContext"],
        pod["spec"]["containers"][0]["securityContext"],
    )
    assert f"{shared['runAsUser']}:{shared['fsGroup']}" == image.instruction("USER")
    assert (shared["runAsNonRoot"], shared["seccompProfile"]["type"]) == (True, "RuntimeDefault")
    assert (container["allowPrivilegeEscalation"], container["capabilities"]) == (
        False,
        {"drop": ["ALL"]},
    )


def test_the_overlay_in_the_docs_builds(tool, tmp_path):
    text = (ROOT / "docs" / "deploy.md").read_text().split("```yaml\n")[1].split("```")[0]
    text = text.replace("../deploy/kubernetes", os.path.relpath(BASE, tmp_path))
    (tmp_path / "kustomization.yaml").write_text(text)
    (tmp_path / "streameval.toml").write_text('topic = ["mine"]')
    objects = build(tool, tmp_path)
    pod = objects["StatefulSet"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "my-team/streameval:1"
    assert pod["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert objects["ConfigMap"]["data"] == {"streameval.toml": 'topic = ["mine"]'}


def test_the_service_starts_and_passes_its_probes(objects, pod, kafka, launch, tmp_path):
    (container,) = pod["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    places = {
        "kafka:9092": kafka.address,
        mounts["settings"]: tmp_path,
        mounts["state"]: tmp_path / "state",
    }
    files = objects["ConfigMap"]["data"]
    for name, text in zip(files, image.swapped(files.values(), places), strict=True):
        (tmp_path / name).write_text(text)
    if not kafka.partitions("predictions"):
        kafka.create("predictions")
    kafka.send("predictions", [{"model": "pets", "y_true": "cat", "y_pred": "cat"}])
    (port,) = container["ports"]
    assert f"--listen=0.0.0.0:{port['containerPort']}" in container["args"]  # `launch` overrides it

    program = launch(*image.swapped(container["args"], places), env=image.environment()).ready()
    for kind in ("startup", "liveness", "readiness"):
        probe = container[f"{kind}Probe"]["httpGet"]
        assert (probe["port"], program.status(probe["path"])) == (port["name"], 200)
    assert program.status(objects["ServiceMonitor"]["spec"]["endpoints"][0]["path"]) == 200
    assert program.window("pets", "1d")["events"] >= 1
    assert program.stop() == 0
    assert (tmp_path / "state" / "state.db").exists()


def test_the_scaled_overlay_counts_through_its_workers(tool, kafka, launch, tmp_path):
    built = list(yaml.safe_load_all(tool("kustomize", "build", f"{BASE}-scaled")))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in built}
    (settings,) = (each for each in built if each["kind"] == "ConfigMap")
    workers = objects["Deployment", "streameval-workers"]["spec"]["template"]
    reader = objects["StatefulSet", "streameval"]["spec"]["template"]
    service = objects["Service", "streameval-workers"]
    monitor = objects["ServiceMonitor", "streameval"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"] == workers["metadata"]["labels"]
    assert workers["metadata"]["labels"] != reader["metadata"]["labels"]
    assert workers["spec"]["securityContext"] == reader["spec"]["securityContext"]
    assert workers["spec"]["volumes"][0]["configMap"]["name"] == settings["metadata"]["name"]

    places = {"kafka:9092": kafka.address, "predictions": (topic := kafka.create())}
    places |= {"/etc/streameval": tmp_path, "/var/lib/streameval": tmp_path / "state"}
    places['group = "streameval"'] = f'group = "{topic}"'  # other tests share the broker
    (tmp_path / "streameval.toml").write_text(*image.swapped(settings["data"].values(), places))
    kafka.send(topic, [{"y_true": "cat", "y_pred": "cat"}])
    worker, adder = (
        launch(
            *image.swapped(pod["spec"]["containers"][0]["args"], places), env=image.environment()
        )
        for pod in (workers, reader)
    )
    assert adder.counted(topic, 1)["accuracy"] == 1
    for kind in ("liveness", "readiness"):
        path = workers["spec"]["containers"][0][f"{kind}Probe"]["httpGet"]["path"]
        assert worker.ready().status(path) == 200
