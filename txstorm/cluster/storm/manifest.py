"""What `txstorm submit` tells the nodes, in `resources/manifest.json`. boot.py reads it too."""

import msgspec

SECRET_CREDENTIAL = "txstorm.secret"
"""The topology credential that authenticates links."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    topology: str  # FILE.py or FILE.py:Class, within resources/app.
    python: str  # The release that resources/site-packages is for, such as 3.11.
    fingerprint: int  # Of the layout that was submitted.
    python_tasks: dict[str, tuple[int, int]]  # Each component's first and last task.
    java_tasks: dict[str, tuple[int, int]]  # Likewise. Ackers are in neither.
