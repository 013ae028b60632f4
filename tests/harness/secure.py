"""A broker with TLS, SASL and an authorizer, whose users have the ACLs that docs/deploy.md lists and no others."""

import re
import subprocess
from pathlib import Path
from typing import Any

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from .broker import Broker
from .tools import ROOT, free_port, wait_for

ROLES = ("engine", "verifier", "publisher", "consumer", "auditor")
PASSWORD = "correct-horse-7f3a"


def documented_acls() -> list[tuple[str, str, str, str]]:
    """Each is a role, an operation, a kind of resource, and a name that follows the prefix."""
    section = (ROOT / "docs/deploy.md").read_text().partition("## Topics and ACLs\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (\w+) \| `(\w+)` \| ([\w ]+) \| (.+) \|$", section, re.MULTILINE)
    return [(role.lower(), may, kind, name) for role, may, kind, names in rows for name in re.findall("`(.+?)`", names)]


class SecureBroker(Broker):
    """Its plain listener, which the harness uses, lets anyone do anything. So does the one with only TLS."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.certify("ca")
        self.certify("other-ca")
        self.certify("broker", "ca", "subjectAltName=IP:127.0.0.1")
        self.certify("stranger", "other-ca")
        for role in ROLES:
            self.certify(role, "ca")
        (folder / "keystore.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())

        ports = {"PLAINTEXT": self.port, "CONTROLLER": self.port + 1}
        for listener in ("TLS", "MUTUAL", "SASL"):
            while (port := free_port()) in ports.values():
                pass
            ports[listener] = port
        self.listeners = {listener: f"127.0.0.1:{port}" for listener, port in ports.items()}
        security, users = "org.apache.kafka.common.security", " ".join(f'user_{role}="{PASSWORD}"' for role in ROLES)
        self.properties = f"""
            listeners={",".join(f"{listener}://{address}" for listener, address in self.listeners.items())}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL
            ssl.keystore.type=PEM
            ssl.keystore.location={folder}/keystore.pem
            ssl.truststore.type=PEM
            ssl.truststore.location={folder}/ca.pem
            ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
            listener.name.mutual.ssl.client.auth=required
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required {users};
            listener.name.sasl.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
            listener.name.sasl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS
        """

    def certify(self, name: str, issuer: str = "", *extensions: str) -> None:
        """Writes NAME.key and NAME.pem. One without an issuer is a CA."""
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.pem"
        if issuer:
            command += f" -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE"
        command += "".join(f" -addext {extension}" for extension in extensions)
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)

    def start(self) -> None:
        super().start()
        # Kafka takes one change for each user in a request.
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            how = ScramCredentialInfo(mechanism, 4096)
            for future in self.admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion(role, how, PASSWORD.encode()) for role in ROLES]
            ).values():
                future.result()

    def allow(self, prefix: str, acls: list[tuple[str, str, str, str]]) -> None:
        def fields(role: str, operation: str, kind: str, name: str) -> tuple[Any, ...]:
            pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
            resource = ResourceType[kind.upper().replace(" ", "_")], f"{prefix}.{name.removesuffix('*')}", pattern
            return *resource, f"User:{role}", "*", AclOperation[operation.upper()], AclPermissionType.ALLOW

        for future in self.admin.create_acls([AclBinding(*fields(*acl)) for acl in acls]).values():
            future.result()
        wait_for("the ACLs", lambda: self.admin.describe_acls(AclBindingFilter(*fields(*acls[-1]))).result())

    def login(self, role: str, way: str) -> dict[str, str]:
        """librdkafka's settings. `way` is TLS, MUTUAL, or a SASL mechanism."""
        settings = {
            "bootstrap.servers": self.listeners.get(way, self.listeners["SASL"]),
            "security.protocol": "ssl",
            "ssl.ca.location": f"{self.folder}/ca.pem",
        }
        if way == "MUTUAL":
            own = self.folder / role
            settings |= {"ssl.certificate.location": f"{own}.pem", "ssl.key.location": f"{own}.key"}
        elif way != "TLS":
            settings |= {"security.protocol": "sasl_ssl", "sasl.mechanism": way}
            settings |= {"sasl.username": role, "sasl.password": PASSWORD}
        return settings
