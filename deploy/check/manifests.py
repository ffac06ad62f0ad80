"""What must hold in the rendered chart and Compose file. It needs helm, docker-compose and PyYAML, and starts no server."""

import ipaddress
import json
import os
import subprocess
import tomllib
import unittest
from pathlib import Path
from typing import Any

import yaml

REPO = Path(__file__).resolve().parents[2]
CHART = REPO / "charts/myelin"
REPLICATED = f"--values={CHART}/ci/replicated-values.yaml"
Manifest = dict[str, Any]


def helm_template(*flags: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["helm", "template", "myelin", CHART, *flags], capture_output=True, text=True, check=False)


def render(*flags: str) -> dict[str, Manifest]:
    """The objects by kind and name, such as `Deployment/engine`."""
    result = helm_template(*flags)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.safe_load_all(result.stdout))
    return {f"{each['kind']}/{each['metadata']['name'].removeprefix('myelin-')}": each for each in objects}


def named(objects: dict[str, Manifest], kind: str) -> set[str]:
    return {key.split("/")[1] for key in objects if key.startswith(f"{kind}/")}


def pod(objects: dict[str, Manifest], role: str) -> Manifest:
    return objects[f"Deployment/{role}"]["spec"]["template"]["spec"]


def variables(objects: dict[str, Manifest], role: str) -> dict[str, Any]:
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in pod(objects, role)["containers"][0]["env"]
    }


def egress_by_port(objects: dict[str, Manifest], role: str) -> dict[int | None, list[Manifest] | None]:
    """The peers that a role may reach at each port. None stands for any."""
    rules = objects[f"NetworkPolicy/{role}"]["spec"]["egress"]
    return {port.get("port"): rule.get("to") for rule in rules for port in rule.get("ports", [{}])}


class Chart(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.default, cls.replicated = render(), render(REPLICATED)

    def test_one_engine_at_a_time_holds_the_sqlite_store(self) -> None:
        spec = self.default["Deployment/engine"]["spec"]
        self.assertEqual((spec["replicas"], spec["strategy"]), (1, {"type": "Recreate"}))
        self.assertIn(
            {"name": "home", "persistentVolumeClaim": {"claimName": "myelin-home"}},
            pod(self.default, "engine")["volumes"],
        )
        self.assertNotIn("MYELIN_DATABASE", variables(self.default, "engine"))

    def test_engines_on_postgres_share_only_workspaces_and_sessions(self) -> None:
        engine = pod(self.replicated, "engine")
        self.assertIn({"name": "home", "emptyDir": {}}, engine["volumes"])
        mounts = engine["containers"][0]["volumeMounts"]
        shared = {mount["subPath"]: mount["mountPath"] for mount in mounts if mount["name"] == "workspaces"}
        self.assertEqual(shared, {"workspaces": "/workspace", "sessions": "/var/lib/myelin/sessions"})
        self.assertEqual(variables(self.replicated, "engine")["MYELIN_ADVERTISE"], "https://$(POD_IP):58700")

    def test_every_pod_is_restricted_probed_and_limited(self) -> None:
        self.assertEqual(named(self.replicated, "Deployment"), {"engine", "gateway", "indexer", "relay"})
        for role in named(self.replicated, "Deployment"):
            with self.subTest(role):
                spec = pod(self.replicated, role)
                self.assertIs(spec["automountServiceAccountToken"], False)
                self.assertIs(spec["securityContext"]["runAsNonRoot"], True)
                self.assertEqual(spec["securityContext"]["seccompProfile"], {"type": "RuntimeDefault"})
                self.assertLessEqual({"startupProbe", "livenessProbe", "readinessProbe"}, set(spec["containers"][0]))
                restricted = {
                    "allowPrivilegeEscalation": False,
                    "readOnlyRootFilesystem": True,
                    "capabilities": {"drop": ["ALL"]},
                }
                for container in spec["containers"] + spec.get("initContainers", []):
                    self.assertEqual(container["securityContext"], restricted)
                    self.assertIn("memory", container["resources"]["limits"])

    def test_every_secret_that_the_engine_mounts_is_hidden_from_tools(self) -> None:
        spec = pod(self.replicated, "engine")
        secret_volumes = {volume["name"] for volume in spec["volumes"] if {"secret", "projected"} & set(volume)}
        [engine] = spec["containers"]
        paths = [mount["mountPath"] for mount in engine["volumeMounts"] if mount["name"] in secret_volumes]
        self.assertEqual(paths, ["/run/myelin"])
        self.assertIn("--hide=/run/myelin", engine["args"])

    def test_the_relay_has_no_secret_but_its_own(self) -> None:
        [secrets] = [
            volume["projected"] for volume in pod(self.replicated, "relay")["volumes"] if "projected" in volume
        ]
        self.assertEqual([source["secret"]["name"] for source in secrets["sources"]], ["myelin-relay-token"])

    def test_existing_secrets_and_claims_replace_the_generated_ones(self) -> None:
        given = [
            "token.existingSecret",
            "grpc.tls.existingSecret",
            "relay.token.existingSecret",
            "settings.existingSecret",
        ]
        given += ["persistence.home.existingClaim", "persistence.workspaces.existingClaim"]
        flags = [f"--set={key}=given-{number}-" for number, key in enumerate(given)]
        objects = render("--set=relay.enabled=true,relay.singleOwner=true", *flags)
        self.assertEqual(named(objects, "Secret") | named(objects, "PersistentVolumeClaim"), set())
        for number, key in enumerate(given):
            self.assertIn(f"given-{number}-", json.dumps(objects), key)

    def test_the_database_address_can_come_from_a_secret(self) -> None:
        objects = render(REPLICATED, "--set=database.url=,database.passwordSecret.name=,database.urlSecret.name=app")
        self.assertEqual(
            variables(objects, "engine")["MYELIN_DATABASE"], {"secretKeyRef": {"name": "app", "key": "uri"}}
        )
        self.assertNotIn("PGPASSWORD", variables(objects, "engine"))

    def test_the_gateway_knows_its_ingress(self) -> None:
        self.assertIn("myelin.example.com", variables(self.replicated, "gateway")["MYELIN_ALLOWED_HOSTS"].split(","))
        self.assertIn("--trusted-proxy=10.244.0.0/16", pod(self.replicated, "gateway")["containers"][0]["args"])
        self.assertEqual(
            self.replicated["Ingress/relay"]["spec"]["tls"][0]["hosts"], ["relay.example.net", "*.relay.example.net"]
        )

    def test_the_autoscaler_alone_sets_the_number_of_gateways(self) -> None:
        self.assertEqual(named(self.replicated, "HorizontalPodAutoscaler"), {"gateway"})
        self.assertNotIn("replicas", self.replicated["Deployment/gateway"]["spec"])

    def test_only_replicated_roles_have_a_disruption_budget(self) -> None:
        self.assertEqual(named(self.default, "PodDisruptionBudget"), set())
        self.assertEqual(named(self.replicated, "PodDisruptionBudget"), {"engine", "gateway", "indexer"})

    def test_no_network_policy_admits_everyone(self) -> None:
        self.assertNotIn("ingress", self.default["NetworkPolicy/gateway"]["spec"])
        for objects in (self.default, self.replicated):
            self.assertEqual(named(objects, "NetworkPolicy"), named(objects, "Deployment"))
            for role in named(objects, "NetworkPolicy"):
                for rule in objects[f"NetworkPolicy/{role}"]["spec"].get("ingress", []):
                    self.assertTrue(rule["from"] and rule["ports"], role)

    def test_the_engine_may_reach_the_port_of_its_database(self) -> None:
        for change, port in {
            "database.url=postgres://myelin@db/myelin": 5432,
            "database.url=postgres://myelin@db:6432/myelin?sslmode=require": 6432,
            "database.url=postgres://myelin@[fd00::5]/myelin": 5432,
            "database.url=postgres://myelin@db:6432/myelin,networkPolicy.database.port=7000": 7000,
            "database.url=,database.urlSecret.name=app": 5432,
        }.items():
            with self.subTest(change):
                ports = egress_by_port(render(REPLICATED, f"--set={change}"), "engine")
                self.assertEqual(set(ports), {None, 53, 58700, port})

    def test_every_role_may_reach_the_collector(self) -> None:
        endpoint = "--set=telemetry.otlpEndpoint=https://collector.example.com:443"
        outside = [{"ipBlock": {"cidr": "192.0.2.0/24"}}]
        by_default = render(REPLICATED, endpoint)
        given = render(REPLICATED, endpoint, f"--set-json=networkPolicy.telemetryTo={json.dumps(outside)}")
        for role in named(given, "Deployment"):
            self.assertEqual(egress_by_port(by_default, role)[443], [{"namespaceSelector": {}}], role)
            self.assertEqual(egress_by_port(given, role)[443], outside, role)

    def test_the_internet_leaves_out_private_and_metadata_addresses(self) -> None:
        [peer] = egress_by_port(self.default, "engine")[None]
        closed = [ipaddress.ip_network(block) for block in peer["ipBlock"]["except"]]
        for address in ["10.0.0.1", "100.100.100.200", "168.63.129.16", "169.254.169.254", "240.0.0.1"]:
            self.assertTrue(any(ipaddress.ip_address(address) in block for block in closed), address)

    def test_unsafe_values_are_refused(self) -> None:
        # Each case is one change to values that render, and what the error must name.
        by_default = {
            "engine.replicas=2": "/engine/replicas",
            "persistence.home.accessMode=ReadWriteMany": "/persistence/home/accessMode",
            "database.url=postgres://db/myelin": "/database/url",
            "grpc.tls.enabled=false,networkPolicy.enabled=false": "/networkPolicy/enabled",
            "grpc.tls.serverName=other": "/grpc/tls/existingSecret",
            "relay.enabled=true": "/relay/domain",
            "user.uid=0": "/user/uid",
            "engine.replica=1": "replica",
        }
        when_replicated = {
            "database.url=": "/database/url",
            "database.urlSecret.name=app": "oneOf",
            "database.url=postgres://myelin:password@db/myelin": "/database/url",
            "database.url=postgres://db/myelin?password=x": "/database/url",
            "database.passwordSecret.name=": "/database/passwordSecret/name",
            "persistence.workspaces.accessMode=ReadWriteOnce": "/persistence/workspaces/accessMode",
            "settings.existingSecret=other": "/settings/files",
            "grpc.tls.enabled=false": "/grpc/tls/mutual",
            "ingress.host=": "/ingress/host",
            "ingress.tls.secretName=": "/ingress/tls/secretName",
            "relay.ingress.tls.secretName=": "/relay/ingress/tls/secretName",
            "gateway.trustedProxies={0.0.0.0/0}": "/gateway/trustedProxies",
            "gateway.autoscaling.minReplicas=11": "minReplicas",
        }
        cases = [([f"--set={change}"], blamed) for change, blamed in by_default.items()]
        cases += [([REPLICATED, f"--set={change}"], blamed) for change, blamed in when_replicated.items()]
        for key in [
            "gateway.trustedProxies",
            "relay.trustedProxies",
            "networkPolicy.httpFrom",
            "networkPolicy.metricsFrom",
            "networkPolicy.telemetryTo",
        ]:
            cases += [([REPLICATED, f"--set-json={key}=[]"], key.replace(".", "/"))]
            cases += [([REPLICATED, f"--set={key}=null"], key.split(".")[1])]
        for flags, blamed in cases:
            with self.subTest(flags[-1]):
                result = helm_template(*flags)
                self.assertNotEqual(result.returncode, 0)
                self.assertIn(blamed, result.stderr)


def compose_services(**settings: str) -> dict[str, Manifest]:
    command = ["docker-compose", "--env-file", "deploy/env.example", "config", "--format", "json"]
    output = subprocess.check_output(command, cwd=REPO, env={"PATH": os.environ["PATH"], **settings})
    return json.loads(output)["services"]


class Image(unittest.TestCase):
    def test_the_build_context_holds_the_whole_workspace(self) -> None:
        members = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["members"]
        allowed = {line[1:] for line in (REPO / ".dockerignore").read_text().splitlines() if line.startswith("!")}
        self.assertLessEqual({member.split("/")[0] for member in members}, allowed)


class Compose(unittest.TestCase):
    def test_three_roles_start_by_default(self) -> None:
        self.assertEqual(set(compose_services()), {"engine", "indexer", "gateway"})

    def test_ports_are_published_on_loopback_only(self) -> None:
        services = compose_services(COMPOSE_PROFILES="postgres,traces,relay")
        published = {
            name: [port["host_ip"] for port in each["ports"]] for name, each in services.items() if "ports" in each
        }
        self.assertEqual(published, {name: ["127.0.0.1"] for name in ["gateway", "jaeger", "relay"]})

    def test_only_the_engine_has_the_keys_and_the_project(self) -> None:
        services = compose_services(COMPOSE_PROFILES="relay", OPENAI_API_KEY="a-key", MYELIN_PROJECT="/a-project")
        for value in ["a-key", "/a-project"]:
            self.assertEqual([name for name, each in services.items() if value in json.dumps(each)], ["engine"])


if __name__ == "__main__":
    unittest.main()
