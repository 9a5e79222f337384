"""Serves the review page to this computer alone, and saves what its readers do."""

import logging
import secrets
import threading
from functools import lru_cache
from pathlib import Path

from flask import Flask, Response, abort, request, send_from_directory
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from acnegrade.cohorts.photos import Photo
from acnegrade.errors import UserError
from acnegrade.files import stat_signature
from acnegrade.inference.corrections import Action, Correction, Corrections, Reader
from acnegrade.inference.graded_folder import GRADED_FILE, GradedFolder, StoredPhoto
from acnegrade.report.review import REVIEW_FOLDER, Picture, face_picture, render_review, to_jpeg
from acnegrade.report.reviewed_tables import update_tables

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",  # no face may stay behind in the browser's cache
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself states the rest
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewedFolder:
    """A graded folder under review. It notices a second `grade`, or a `forget`."""

    def __init__(self, path: Path) -> None:
        self.path, self.corrections = path, Corrections(path)
        self.problem = ""  # why the tables are behind the corrections
        self._read = lru_cache(1)(self._read_graded)
        self._timer: threading.Timer | None = None
        self.graded()

    def graded(self) -> GradedFolder:
        return self._current()[0]

    def photo(self, sha256: str) -> tuple[StoredPhoto, str]:
        """Return one of the folder's photos, and its subject."""
        return self._current()[1].get(sha256) or abort(404, "This photo is not in the folder.")

    def update_soon(self) -> None:
        """Renew the tables once the reader pauses."""
        if self._timer:
            self._timer.cancel()
        # A large study's tables take seconds, in which the next photo would have to wait.
        self._timer = threading.Timer(1 + len(self.graded().photos) / 100, self._update)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def _update(self) -> None:
        try:
            update_tables(self.path)
            self.problem = ""
        except (UserError, OSError) as error:
            self.problem = str(error)

    def _current(self) -> tuple[GradedFolder, dict[str, tuple[StoredPhoto, str]]]:
        file = self.path / GRADED_FILE
        return self._read(file.exists() and stat_signature(file))

    def _read_graded(
        self, _signature: object
    ) -> tuple[GradedFolder, dict[str, tuple[StoredPhoto, str]]]:
        graded = GradedFolder.read(self.path)
        subjects = {row.photo: row.subject for row in graded.rows}
        photos = {
            p.sha256: (p, subjects.get(n, "")) for n, p in enumerate(graded.photos) if p.sha256
        }
        return graded, photos


def create_server(
    folder: ReviewedFolder, port: int, name: str, blind: bool
) -> tuple[BaseWSGIServer, str]:
    """Return a server that is not yet running, and its address."""
    token = secrets.token_urlsafe(16)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its lines would show the token
    server = make_server(LOOPBACK, port, create_app(folder, token, name, blind), threaded=True)
    return server, f"http://{LOOPBACK}:{server.port}/{token}/"


def create_app(folder: ReviewedFolder, token: str, name: str = "", blind: bool = False) -> Flask:
    """Make the application. Without a `name` the page asks for one; `blind` holds for everyone."""
    app, corrections = Flask(__name__, static_folder=None), folder.corrections
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=2**16)

    def reader() -> Reader:
        given = name or request.args.get("reader", "")
        return corrections.reader(given, blind or "blind" in request.args)

    def reading(line: Correction) -> dict[str, object] | None:
        if line.answer is None:
            return None
        is_changed = line.is_changed and not line.blind
        return {**dict(line.answer), "done": line.done, "changed": is_changed}

    @lru_cache(100)
    def face(path: Path, sha256: str, corners: tuple[int, int, int, int] | None) -> Picture:
        return face_picture(Photo("", str(path), sha256, 0, 0).image(), corners)

    @app.before_request
    def refuse_strangers() -> None:
        given, own = request.path.split("/")[1].encode(), request.host_url.rstrip("/")
        is_own_page = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not (
            secrets.compare_digest(given, token.encode())
            and is_own_page
            and request.origin in (None, own)
        ):
            abort(403, "Open the whole address that `acnegrade review` printed last.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def tell(error: Exception) -> Response:
        is_http = isinstance(error, HTTPException)
        text = error.description if isinstance(error, HTTPException) else str(error)
        return Response(
            text, getattr(error, "code", 409) if is_http else 409, mimetype="text/plain"
        )

    @app.get("/<_token>/")
    def page(_token: str) -> str:
        return render_review(folder.graded(), reader(), is_forced=blind)

    @app.get("/<_token>/readings")
    def readings(_token: str) -> ResponseReturnValue:
        who = reader()
        with corrections.locked():
            return {h: reading(own[who]) for h, own in corrections.latest.items() if who in own}

    @app.post("/<_token>/actions")
    def act(_token: str) -> ResponseReturnValue:
        graded, who = folder.graded(), reader()
        try:
            action = Action.model_validate(request.json)
        except ValidationError:
            abort(400, "This is no action of the page's.")
        if not (who.name and action.fits(graded)):
            abort(400, "This action does not fit the folder, or has no reader.")
        if action.bundle != graded.bundle:
            raise UserError("Another model has graded these photos meanwhile. Reload the page.")
        if action.action == "undo":
            line = corrections.undo(who)
        else:
            line = corrections.record(action, who, *folder.photo(action.sha256))
        folder.update_soon()
        return {"sha256": line.sha256, "reading": reading(line), "problem": folder.problem}

    @app.get("/<_token>/<any(face, whole):part>/<sha256>")
    def picture(_token: str, part: str, sha256: str) -> Response:
        photo, _ = folder.photo(sha256)
        path = photo.path(folder.path)
        try:
            if part == "whole":
                return Response(
                    to_jpeg(Photo("", str(path), sha256, 0, 0).image()), mimetype="image/jpeg"
                )
            jpeg, geometry = face(path, sha256, photo.face)
        except UserError:
            which = "This photo" if reader().blind else path
            abort(404, f"{which} has been moved or changed since it was graded. Grade again.")
        return Response(jpeg, mimetype="image/jpeg", headers={"Geometry": str(list(geometry))})

    @app.get("/<_token>/evidence/<sha256>/<file>")
    def evidence(_token: str, sha256: str, file: str) -> Response:
        if reader().blind or file not in folder.photo(sha256)[0].pictures.values():
            abort(404)
        return send_from_directory((folder.path / REVIEW_FOLDER).absolute(), file)

    return app
