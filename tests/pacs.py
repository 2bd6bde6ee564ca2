"""Debian's Orthanc as a PACS, on free ports and in a folder of its own."""

import json
import shutil
import socket
import subprocess
import urllib.request

from tests.wire import wait_for

_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Orthanc:
    def __init__(self, folder, **settings):
        folder.mkdir()
        self.folder, self.http_port, self.port, self.process = folder, free_port(), free_port(), None
        self.destination = f"ARCHIVE@127.0.0.1:{self.port}"
        settings |= {
            "HttpPort": self.http_port,
            "DicomPort": self.port,
            "DicomAet": "ARCHIVE",
            "SyncStorageArea": False,
        }
        settings |= {"DicomCheckCalledAet": True, "RemoteAccessAllowed": False, "StorageDirectory": str(folder)}
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def get(self, path):
        try:
            with _LOCAL.open(f"http://127.0.0.1:{self.http_port}{path}", timeout=30) as answer:
                return answer.read()
        except OSError:
            return None

    def start(self):
        command = [shutil.which("Orthanc") or "/usr/sbin/Orthanc", self.folder / "orthanc.json"]
        self.process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.get("/system"))
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def instances(self):
        """Orthanc's own identifier for each SOPInstanceUID."""
        return {
            item["MainDicomTags"]["SOPInstanceUID"]: item["ID"] for item in json.loads(self.get("/instances?expand"))
        }
