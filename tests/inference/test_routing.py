import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from acnegrade.errors import UserError
from acnegrade.inference.grade import Grade
from acnegrade.inference.guards import REFUSALS, REMEDIES, GuardedPrediction, usual_framings
from acnegrade.inference.language_model import LanguageModel
from acnegrade.inference.routing import SHIPPED_ROUTING, read_routing
from helpers import HAYASHI


def a_grade(status, grade=None, confidence=1, plausible=(), flags=()):
    names = HAYASHI.grades
    name = None if grade is None else names[grade]
    probabilities = {n: confidence if n == name else (1 - confidence) / 3 for n in names if name}
    plausible = tuple(names[place] for place in plausible)
    return Grade("a.jpg", status, name, probabilities, None, plausible, None, flags, "", "", "", "")


MILD = a_grade("graded", 0, 0.9, [0])
GOOD = "Your acne looks mild, so gentle washing may do."


def edited(tmp_path, text):
    (tmp_path / "routes.yaml").write_text(text)
    return read_routing(tmp_path / "routes.yaml", HAYASHI)


def test_the_shipped_routes():
    allowed = read_routing(SHIPPED_ROUTING, HAYASHI).allowed
    assert allowed(MILD) == ["skin_care", "clinician"]
    assert allowed(a_grade("graded", 1, 0.7, [1, 2])) == ["clinician"]
    assert allowed(a_grade("graded", 0, 0.55, [0, 1])) == ["clinician", "skin_care"]
    assert allowed(a_grade("graded", 0, 0.9, [0], ["shift"])) == ["clinician"]


def test_a_message_has_the_remedy_for_the_flag_that_explains_most():
    routing = read_routing(SHIPPED_ROUTING, HAYASHI)

    def message(flags, probabilities=()):
        guarded = GuardedPrediction(flags=flags, probabilities=np.array(probabilities))
        status, flags, reason = routing.triage(guarded, falls_back=False)
        return routing.message(replace(a_grade(status, flags=flags), reason=reason), "clinician")

    assert message(["too_dark", "blurred"]).endswith("too dark. Take it again in more light.")
    assert "from further away" in message(["no_regions", "shift", "close_up"], [1, 0, 0, 0])
    assert message(["beyond_site"], [1, 0, 0, 0]).endswith("Please ask a clinician.")
    assert REFUSALS.keys() <= REMEDIES.keys()


def test_a_framing_is_learnt_from_a_fifth_of_the_photos_and_never_unlearnt():
    photos = [["close_up", "mirrored"]] * 2 + [["cut_off"]] + [[]] * 7
    assert (usual_framings(photos), usual_framings([])) == (["close_up"], [])
    assert usual_framings(photos[2:], earlier=["close_up"]) == ["close_up"]


def test_a_mild_photo_that_severe_ones_have_resembled_goes_to_a_clinician(tmp_path):
    grade, rank = a_grade("graded", 1, 0.9, [1]), 0.05
    assert edited(tmp_path, "guards: [{allow: [skin_care]}]").allowed(grade, rank) == ["clinician"]
    assert edited(tmp_path, "sensitivity: 0.95").allowed(grade, rank)[0] == "skin_care"


def test_no_edit_lifts_the_fixed_guards(tmp_path):
    allowed = edited(tmp_path, "guards: [{allow: [skin_care]}]").allowed
    assert allowed(MILD) == ["skin_care"]
    assert allowed(a_grade("graded", 2, 1, [2])) == allowed(a_grade("deferred", 0)) == ["clinician"]
    assert allowed(a_grade("retake")) == ["retake"]


def test_a_file_adds_to_a_bundles_guards(tmp_path):
    (tmp_path / "more.yaml").write_text("guards: [{allow: [skin_care]}]")
    routing = read_routing(tmp_path / "more.yaml", HAYASHI, read_routing(SHIPPED_ROUTING, HAYASHI))
    assert routing.allowed(MILD) == ["skin_care"]
    assert routing.allowed(a_grade("graded", 1, 0.7, [1, 2])) == ["clinician"]


def test_a_clinics_own_guard_and_wording(tmp_path):
    routing = edited(
        tmp_path,
        "guards: [{Grades: [mild], allow: [Clinician]}]\nmessages: {clinician: '{grade} {0.x}'}",
    )
    assert routing.allowed(MILD) == ["clinician"]
    assert routing.message(MILD, "clinician") == "Mild {0.x}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("guards: [{grades: [Mlid], allow: [clinician]}]", "Did you mean `Mild`"),
        ("guards: [{flag: [shift], allow: [clinician]}]", "guards: unknown key `flag`"),
        ("guards: [{allow: [pharmacy]}]", "guards.0.allow.0: Input should be"),
    ],
)
def test_a_slip_in_the_routing_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        edited(tmp_path, text)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.asked.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(self.server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": self.server.answer}}]}).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.status, running.answer = [], 200, ""
        running.model = LanguageModel(f"http://127.0.0.1:{running.server_port}/v1/", "small")
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def test_the_key_does_not_go_through_a_proxy(server, monkeypatch):
    """The server is named as the proxy too, which would be asked for the whole URL."""
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.model.advise(MILD, HAYASHI, ["clinician"])
    assert [path for path, _ in server.asked] == ["/v1/chat/completions"]


def test_a_language_model_chooses_and_words(server):
    server.answer = f"```json\n{json.dumps({'route': 'clinician', 'message': GOOD})}\n```"
    assert server.model.advise(MILD, HAYASHI, ["skin_care", "clinician"]) == ("clinician", GOOD)
    [(path, body)] = server.asked
    assert path == "/v1/chat/completions"
    assert json.loads(body["messages"][1]["content"]) == {
        "status": "graded",
        "grade": "Mild",
        "confidence": 0.9,
        "plausible_grades": ["Mild"],
        "flags": [],
        "allowed_routes": ["skin_care", "clinician"],
    }


@pytest.mark.parametrize(
    "answer",
    [
        {"route": "skin_care", "message": GOOD},
        {"route": "clinician", "message": "Your acne is very severe, we fear."},
        {"route": "clinician", "message": "Buy a cure at https://shop.example today."},
        {"route": "clinician", "message": GOOD * 20},
        {"route": "clinician", "message": None},
        {"route": "clinician", "message": "Your photo was graded. The grade is"},
        "See a clinician.",
    ],
)
def test_an_answer_out_of_bounds_is_not_used(server, answer):
    server.answer = json.dumps(answer)
    assert server.model.advise(MILD, HAYASHI, ["clinician"]) is None


@pytest.mark.parametrize("status", [500, 302])
def test_a_failing_server_is_given_up(server, status):
    server.status, server.answer = status, json.dumps({"route": "clinician", "message": GOOD})
    assert [server.model.advise(MILD, HAYASHI, ["clinician"]) for _ in range(5)] == [None] * 5
    assert len(server.asked) == 3
