"""An optional language model that picks among the allowed routes, and words the message.

It is sent grades, probabilities and flags: never a photo, a file's name or a subject.
"""

import json
import logging
import os
import re
from collections.abc import Sequence
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from acnegrade.errors import UserError, first_line
from acnegrade.inference.grade import Grade
from acnegrade.scale import Scale

KEY_VARIABLE = "ACNEGRADE_LLM_KEY"
TIMEOUT_SECONDS = 60
MOST_FAILURES = 3  # in a row; then it is asked no more
MOST_CHARACTERS = 500
FAILURES = (OSError, HTTPException, ValueError, LookupError, TypeError, RecursionError)
LOOPBACK = re.compile(r"(.+\.)?localhost\.?|127[\d.]+|0\.0\.0\.0|::1?")
INSTRUCTIONS = (
    "You write to a person whose acne photo was graded by a research model. Choose one of "
    "allowed_routes, and explain it kindly in two short sentences. Keep to the given grade. Give "
    'no diagnosis and name no medicine. Answer with JSON only: {"route": "...", "message": "..."}'
)

log = logging.getLogger(__name__)


class NoRedirects(HTTPRedirectHandler):
    """The evidence and the key go to the named endpoint, and nowhere else."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class LanguageModel:
    def __init__(self, endpoint: str, name: str) -> None:
        if not re.match(r"https?://[^/\s]+", endpoint):
            raise UserError(
                f"{endpoint}: a language model's endpoint starts with http:// or https://."
            )
        self._url = endpoint.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._name, self._failures = name, 0

    def advise(self, grade: Grade, scale: Scale, allowed: Sequence[str]) -> tuple[str, str] | None:
        """Return the route and the message, or None if it fails or answers out of bounds."""
        if self._failures >= MOST_FAILURES:
            return None
        try:
            text = self._ask(grade, allowed)
        except FAILURES as error:
            self._failures += 1
            log.warning("%s: %s. The fixed wording is used.", self._url, first_line(error))
            return None
        self._failures = 0
        return _parse_advice(text, grade, scale, allowed)

    def _ask(self, grade: Grade, allowed: Sequence[str]) -> str:
        evidence = {
            "status": grade.status,
            "grade": grade.grade,
            "confidence": round(max(grade.probabilities.values(), default=0), 2),
            "plausible_grades": list(grade.plausible),
            "flags": list(grade.flags),
            "allowed_routes": list(allowed),
        }
        fields = {"route": {"type": "string", "enum": list(allowed)}, "message": {"type": "string"}}
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        form = {"name": "advice", "schema": {**schema, "additionalProperties": False}}
        body = {
            "model": self._name,
            "temperature": 0,
            "max_tokens": 200,
            "response_format": {"type": "json_schema", "json_schema": form},
            "messages": [
                {"role": "system", "content": INSTRUCTIONS},
                {"role": "user", "content": json.dumps(evidence)},
            ],
        }
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            headers["Authorization"] = f"Bearer {key}"
        request = Request(self._url, json.dumps(body).encode(), headers)
        opener = build_opener(NoRedirects, ProxyHandler(None if _may_tunnel(self._url) else {}))
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return str(json.loads(response.read(2**20))["choices"][0]["message"]["content"])


def _may_tunnel(url: str) -> bool:
    """A proxy would read the key in a plain request, and cannot reach this machine's server."""
    parts = urlsplit(url)
    return parts.scheme == "https" and not LOOPBACK.fullmatch(parts.hostname or "")


def _parse_advice(
    text: str, grade: Grade, scale: Scale, allowed: Sequence[str]
) -> tuple[str, str] | None:
    """Return the route and the message, if the route is allowed and the message is fit to show."""
    try:
        answer = json.loads(text[text.index("{") : text.rindex("}") + 1])
        route, message = answer["route"], " ".join(answer["message"].split())
    except (ValueError, KeyError, AttributeError, RecursionError):
        return None
    # The longest first, so that `Very severe` is not read as `Severe`.
    names = "|".join(map(re.escape, sorted(scale.grades, key=len, reverse=True)))
    mentioned = {
        name.casefold() for name in re.findall(rf"(?<!\w)(?:{names})(?!\w)", message, re.I)
    }
    own = {grade.grade.casefold()} if grade.grade else set()
    is_prose = (
        message.isprintable()
        and len(message.split()) > 3
        and not message[-1].isalnum()
        and not re.search(r"://|www\.|[{}<>]", message)
    )
    fits = route in allowed and is_prose and len(message) <= MOST_CHARACTERS and mentioned <= own
    return (route, message) if fits else None
