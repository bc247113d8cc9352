import json
import subprocess
import sys

# It runs in a new process, because other tests import these libraries into this one.
SERVICE_SCRIPT = """
import json
import sys
from pathlib import Path

from starlette.testclient import TestClient

from veinkit import Gallery
from veinkit.service.server import AppFactory

with Gallery.open("gallery.db", create=True) as gallery:
    headers = {"Authorization": "Bearer " + gallery.api_keys.add("operator", "admin")}
image = Path("finger.png").read_bytes()
files = {"image": image, "images": image}
with TestClient(AppFactory(location="gallery.db")(), headers=headers) as client:
    for route in ("enroll", "verify", "identify", "inspect"):
        response = client.post("/v1/" + route, data={"subject": "ana"}, files=files)
        response.raise_for_status()
assert response.json()["picture"].startswith("data:image/jpeg;base64,")
print(json.dumps(list(sys.modules)))
"""
# Numba imports the bare `scipy` package to check its version.
NUMBA_SCRIPT = """
import json
import sys

import numba

print(json.dumps(list(sys.modules)))
"""


def list_imported_modules(script, working_directory):
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=working_directory, stdout=subprocess.PIPE, check=True)
    return set(json.loads(result.stdout))


def test_service_imports_no_plotting_or_scientific_library(tmp_path, pngs):
    (tmp_path / "finger.png").write_bytes(pngs.reference)
    modules = list_imported_modules(SERVICE_SCRIPT, tmp_path) - list_imported_modules(NUMBA_SCRIPT, tmp_path)
    assert "veinkit.service.app" in modules
    assert {name for name in modules if name.split(".")[0] in ("matplotlib", "scipy", "sklearn")} == set()
