"""The round trip through a real Label Studio. docs/labels.md tells how to switch it on."""

import json
import os
import secrets
import socket
import subprocess
import time
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from rater import NO_LESIONS, photos_of

PROGRAM = os.environ.get("ACNEGRADE_TEST_LABEL_STUDIO")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAM, reason="ACNEGRADE_TEST_LABEL_STUDIO names no Label Studio"),
]
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
}


@pytest.fixture
def ask(clinic):
    """A server of its own on loopback, as a function that makes a request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, opener = secrets.token_hex(20), build_opener(ProxyHandler({}))

    def request(path, body=None):
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with opener.open(Request(f"http://127.0.0.1:{port}{path}", data, headers)) as reply:
            is_json = reply.headers.get_content_type() == "application/json"
            return json.load(reply) if is_json and "export" not in path else reply.read()

    settings = OFFLINE | {
        "BASE_DATA_DIR": str(clinic.folder / "server"),
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(clinic.results / "drafts"),
        "USERNAME": "rater@example.org",
        "PASSWORD": secrets.token_hex(),
        "USER_TOKEN": token,
    }
    environment = {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(clinic.folder)}
    options = f"start --no-browser --enable-legacy-api-token --internal-host 127.0.0.1 -p {port}"
    with subprocess.Popen([PROGRAM, *options.split()], env=environment) as server:
        try:
            deadline = time.monotonic() + 420
            while not _answers(request):
                assert server.poll() is None, "Label Studio stopped"
                assert time.monotonic() < deadline, "Label Studio did not start"
                time.sleep(1)
            yield request
        finally:
            server.kill()


def _answers(request):
    try:
        return request("/health")
    except URLError:
        return None


def test_its_export_comes_back_as_it_is(clinic, ask):
    clinic.draft(6)
    files, names = clinic.round() / "label-studio", photos_of(clinic.round())
    interface = (files / "interface.xml").read_text(encoding="utf-8")
    project = ask("/api/projects", {"title": "Round 1", "label_config": interface})["id"]
    ask("/api/storages/localfiles", {"project": project, "path": str(clinic.round().parent)})
    made = ask(f"/api/projects/{project}/import", json.loads((files / "tasks.json").read_text()))
    assert (made["task_count"], made["prediction_count"]) == (6, 6)

    for task in ask(f"/api/tasks?project={project}&fields=all")["tasks"]:
        file = task["data"]["image"].rpartition("/")[2]
        assert ask(task["data"]["image"]) == (clinic.round() / "photos" / file).read_bytes()
        [draft] = task["predictions"]
        work = {
            "ann/left.png": {"result": draft["result"][:1]},
            "bo/left.png": {"result": draft["result"]},
            "cy/left.png": {"result": [], "was_cancelled": True},
            "flo/left.png": {"result": [NO_LESIONS]},
        }.get(names[file])
        if work:
            work |= {"parent_prediction": draft["id"], "lead_time": 4.2}  # as the editor sends it
            ask(f"/api/tasks/{task['id']}/annotations", work)
        elif names[file] == "di/left.png":  # begun, and not submitted
            ask(f"/api/tasks/{task['id']}/drafts", {"result": draft["result"][:1]})

    export = f"/api/projects/{project}/export?exportType=JSON&download_all_tasks="
    for with_unfinished in ("true", "false"):
        clinic.write("export.json", ask(export + with_unfinished))
        rater = clinic.read(boxes="export.json").raters["rater"]
        counts = {photo: len(boxes) for photo, boxes in rater.by_photo.items()}
        assert counts == {"ann/left.png": 1, "bo/left.png": 2, "flo/left.png": 0}
        kept = rater.by_photo["ann/left.png"]
        assert kept.corners[0].tolist() == pytest.approx([10, 5, 21, 15])
        assert kept.lesion_type.tolist() == ["papule & co"]
        assert rater.model_labelled == []
