"""The Kubernetes manifests, the compose file and the image's pins."""

import re
import tomllib

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from app.settings import Settings
from tests.deploy.programs import DEPLOY_DIRECTORY
from tests.servers import REPOSITORY_ROOT


def load_yaml(path):
    return yaml.safe_load(path.read_text())


KUBERNETES_DIRECTORY = DEPLOY_DIRECTORY / "kubernetes"
KUSTOMIZATION = load_yaml(KUBERNETES_DIRECTORY / "kustomization.yaml")
MANIFESTS = {
    (m := load_yaml(KUBERNETES_DIRECTORY / name))["kind"]: m for name in KUSTOMIZATION["resources"]
}
POD_TEMPLATE = MANIFESTS["Deployment"]["spec"]["template"]
(CONTAINER,) = POD_TEMPLATE["spec"]["containers"]
COMPOSE_SERVICES = load_yaml(REPOSITORY_ROOT / "docker-compose.yml")["services"]
PROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
DEADLINE_SECONDS = Settings.model_fields["deadline"].default


@pytest.mark.parametrize("version", ["1.30", "1.37"])
@pytest.mark.parametrize("kind", MANIFESTS)
def test_manifests_match_the_kubernetes_schemas(kind, version):
    kubernetes_validate.validate(MANIFESTS[kind], version, strict=True)


def test_kustomization_lists_every_manifest():
    files = {path.name for path in KUBERNETES_DIRECTORY.iterdir()}
    assert files == {"kustomization.yaml", *KUSTOMIZATION["resources"]}


def test_selectors_match_the_pod_labels():
    labels = POD_TEMPLATE["metadata"]["labels"]
    assert MANIFESTS["Service"]["spec"]["selector"] == labels
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert MANIFESTS[kind]["spec"]["selector"]["matchLabels"] == labels


def test_probe_paths_return_200(server):
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server.get(CONTAINER[probe]["httpGet"]["path"]).status_code == 200


def test_environment_variables_name_existing_settings():
    assert POD_TEMPLATE["spec"]["enableServiceLinks"] is False
    names = {variable["name"] for variable in CONTAINER["env"]} | set(
        COMPOSE_SERVICES["ctcd"]["environment"]
    )
    names |= set(re.findall(r"CTCD_\w+", (REPOSITORY_ROOT / "Dockerfile").read_text()))
    assert names <= {f"CTCD_{name.upper()}" for name in Settings.model_fields}


def test_grace_period_exceeds_the_request_deadline():
    pre_stop_seconds = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
    assert (
        POD_TEMPLATE["spec"]["terminationGracePeriodSeconds"] > pre_stop_seconds + DEADLINE_SECONDS
    )
    assert int(COMPOSE_SERVICES["ctcd"]["stop_grace_period"].removesuffix("s")) > DEADLINE_SECONDS


def test_compose_publishes_on_loopback_and_mounts_existing_directories():
    for service in COMPOSE_SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        sources = [volume.partition(":")[0] for volume in service.get("volumes", [])]
        assert all(
            (REPOSITORY_ROOT / source).is_dir() for source in sources if source.startswith(".")
        )


def test_image_pins_satisfy_the_project_requirements():
    lines = (REPOSITORY_ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_notice_names_every_pinned_package():
    pinned = set(
        re.findall(r"^([\w-]+)==", (REPOSITORY_ROOT / "requirements.txt").read_text(), re.M)
    )
    assert set(re.findall(r"`([\w-]+)`", (REPOSITORY_ROOT / "NOTICE.md").read_text())) == pinned


def test_python_version_is_consistent():
    version = (REPOSITORY_ROOT / ".python-version").read_text().strip()
    assert version in SpecifierSet(PROJECT["requires-python"])
    assert f"BASE=python:{version}-" in (REPOSITORY_ROOT / "Dockerfile").read_text()


def test_ci_runs_the_readme_test_command():
    (command,) = re.findall(
        r"^python3 .* pytest$", (REPOSITORY_ROOT / "README.md").read_text(), re.M
    )
    assert command in (REPOSITORY_ROOT / ".ci/run").read_text()
