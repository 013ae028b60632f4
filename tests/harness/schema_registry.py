"""A stand-in for Confluent's Schema Registry, behind TLS and basic authentication."""

import base64
import ipaddress
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .tools import Record

USERNAME, PASSWORD = "engine", "s3cret:with/signs"


def write_certificate(path: Path, key_path: Path) -> None:
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=sr"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    path.write_bytes(builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


class SchemaRegistry:
    def __init__(self, folder: Path) -> None:
        self.schemas: list[Record] = []
        self.subjects: dict[str, list[int]] = {}
        # Python registers a Protobuf schema as a descriptor, and a registry gives it back as text.
        self.texts: dict[str, str] = {}
        self.asked: list[str] = []
        self.is_down, self.certificate = False, folder / "registry.pem"
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                registry.asked.append(self.path)
                self.answer(None)

            def do_POST(self) -> None:
                self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

            def answer(self, posted: Record | None) -> None:
                expected = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
                path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
                code, answer = 401, None
                if self.headers["Authorization"] == expected:
                    code, answer = (503, None) if registry.is_down else registry.route(path, posted)
                body = json.dumps(answer if code == 200 else {"error_code": code, "message": "refused"}).encode()
                self.send_response(int(str(code)[:3]))
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        write_certificate(self.certificate, folder / "registry.key")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, folder / "registry.key")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def route(self, path: list[str], posted: Record | None) -> tuple[int, object]:
        match path:
            case ["subjects"]:
                return 200, list(self.subjects)
            case ["subjects", subject, "versions"] if posted:
                schema = {key: value for key, value in posted.items() if value and value != "AVRO"}
                self.schemas.append(schema | {"schema": self.texts.get(schema["schema"], schema["schema"])})
                self.subjects.setdefault(subject, []).append(len(self.schemas))
                return 200, {"id": len(self.schemas)}
            case ["subjects", subject, *_] if subject not in self.subjects:
                return 40401, None
            case ["subjects", subject, "versions"]:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case ["subjects", subject, "versions", version]:
                number = self.subjects[subject][int(version) - 1]
                return 200, self.schemas[number - 1] | {"id": number, "subject": subject, "version": int(version)}
            case ["schemas", "ids", wanted]:
                return (200, self.schemas[int(wanted) - 1]) if 0 < int(wanted) <= len(self.schemas) else (40403, None)
        return 404, None
