"""The page as one document, which holds a view and loads nothing. It works from a file too."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files

import msgspec

from txstorm.watch.view import View

_SCRIPTS = ("dom.js", "layout.js", "zoom.js", "graph.js", "keep.js", "page.js")
_VIEW = b'<script id="view" type="application/json">'


def document(view: View) -> bytes:
    # With no "<" in it, users' text cannot end the element that holds the view.
    return _template().replace(_VIEW, _VIEW + msgspec.json.encode(view).replace(b"<", rb"\u003c"))


@cache
def allowed_sources() -> str:
    """What the page may use, as directives of a Content-Security-Policy."""
    return (
        f"style-src {_hash(read('page.css'))}; script-src {_hash(_script())}; "
        "connect-src 'self'; worker-src 'self'; img-src data:"
    )


def read(name: str) -> bytes:
    return (files("txstorm.watch.page") / name).read_text(encoding="utf-8").encode()


@cache
def _template() -> bytes:
    policy = f"default-src 'none'; {allowed_sources()}"  # A saved copy has no headers.
    html = read("page.html").replace(b'content=""', f'content="{policy}"'.encode())
    html = html.replace(b"<script>", b"<script>" + _script())
    return html.replace(b"<style>", b"<style>" + read("page.css"))


def _script() -> bytes:
    return b"\n".join(map(read, _SCRIPTS))


def _hash(source: bytes) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source).digest()).decode()}'"
