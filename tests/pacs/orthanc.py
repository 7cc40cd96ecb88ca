"""A real Orthanc. It listens on every interface, so it starts only where there is just loopback."""

import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from io import BytesIO

import pydicom
import requests

HTTP, HTTPS, DICOM, RECEIVER = 8042, 8443, 4242, 11112
PASSWORD = "s3cret-of-the-pacs"
PROTOCOLS = ("dicomweb", "dimse")


def certificates(folder):
    """An authority, and one certificate of its that serves both ends on localhost."""

    def request(name, *more):
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
        key = ["-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        subprocess.run(
            ["openssl", "req", "-x509", *key, *files, *more], check=True, capture_output=True
        )

    folder.mkdir(exist_ok=True)
    request("ca")
    request("stranger")
    signed = ["-CA", folder / "ca.crt", "-CAkey", folder / "ca.key"]
    request("localhost", *signed, "-addext", "subjectAltName=DNS:localhost")
    return folder


@contextmanager
def https(tls):
    """Ends TLS before Orthanc, whose own HTTPS crashes in Debian 12. Clients need a certificate."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls / "ca.crt")
    context.load_cert_chain(tls / "localhost.crt", tls / "localhost.key")
    context.verify_mode = ssl.CERT_REQUIRED

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", HTTP)) as server,
            ):
                while True:
                    source = select.select([client, server], [], [])[0][0]
                    if not (data := source.recv(2**16)):
                        return
                    (server if source is client else client).sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Server(("127.0.0.1", HTTPS), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            proxy.shutdown()


class Orthanc:
    def __init__(self, folder, tls=None, **settings):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        self.folder, self.tls, self.process = folder, tls, None
        folder.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{HTTP}"
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, ("thyroflow", PASSWORD)
        known = {
            "AET": "THYROFLOW",
            "Host": "127.0.0.1",
            "Port": RECEIVER,
            "UseDicomTls": bool(tls),
        }
        self.configuration = {
            "StorageDirectory": str(folder / "store"),
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "HttpPort": HTTP,
            "DicomPort": DICOM,
            "DicomAet": "PACS",
            "DicomCheckCalledAet": True,
            "DicomModalities": {"thyroflow": known},
            "AuthenticationEnabled": True,
            "RegisteredUsers": {"thyroflow": PASSWORD},
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            "HttpThreadsCount": 8,
            "SyncStorageArea": False,
            "SaveJobs": False,
        }
        if tls:
            self.configuration |= {
                "DicomTlsEnabled": True,
                "DicomTlsCertificate": str(tls / "localhost.crt"),
                "DicomTlsPrivateKey": str(tls / "localhost.key"),
                "DicomTlsTrustedCertificates": str(tls / "ca.crt"),
            }
        self.configuration |= settings

    def settings(self, protocol):
        """For a home's settings.toml."""
        if protocol == "dicomweb":
            url = f"https://localhost:{HTTPS}" if self.tls else self.url
            lines = {"url": f"{url}/dicom-web", "username": "thyroflow", "password": PASSWORD}
        else:
            lines = {
                "url": f"dicoms://PACS@localhost:{DICOM}"
                if self.tls
                else f"dicom://PACS@127.0.0.1:{DICOM}"
            }
        if self.tls:
            files = {"ca": "ca.crt", "certificate": "localhost.crt", "key": "localhost.key"}
            lines |= {key: str(self.tls / name) for key, name in files.items()}
        return "".join(f'pacs_{key} = "{value}"\n' for key, value in lines.items())

    def start(self, **settings):
        (self.folder / "orthanc.json").write_text(json.dumps(self.configuration | settings))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["/usr/sbin/Orthanc", self.folder / "orthanc.json"], stdout=log, stderr=log
            )
        while self.process.poll() is None:
            with suppress(requests.ConnectionError):
                self.session.get(f"{self.url}/system", timeout=120)
                return self
            time.sleep(0.05)
        raise AssertionError((self.folder / "log").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, **settings):
        self.kill()
        self.start(**settings)

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    def ask(self, method, path, **options):
        answer = self.session.request(method, self.url + path, timeout=120, **options)
        answer.raise_for_status()
        return answer

    def store(self, *datasets):
        for dataset in datasets:
            content = BytesIO()
            dataset.save_as(content, enforce_file_format=True)
            self.ask("POST", "/instances", data=content.getvalue())

    def _instances(self, **query):
        return self.ask("POST", "/tools/find", json={"Level": "Instance", "Query": query}).json()

    def delete(self, *datasets):
        for each in datasets:
            for found in self._instances(
                SOPInstanceUID=each.SOPInstanceUID, PatientID=each.PatientID
            ):
                self.ask("DELETE", f"/instances/{found}")

    def reports(self, **query):
        files = (
            self.ask("GET", f"/instances/{each}/file")
            for each in self._instances(Modality="SR", **query)
        )
        return [pydicom.dcmread(BytesIO(file.content)) for file in files]

    def refile(self, study_uid, patient_id):
        """As an administrator merges patients: every object keeps its UIDs."""
        for each in self._instances(StudyInstanceUID=study_uid):
            dataset = pydicom.dcmread(BytesIO(self.ask("GET", f"/instances/{each}/file").content))
            self.ask("DELETE", f"/instances/{each}")
            dataset.PatientID = patient_id
            self.store(dataset)
