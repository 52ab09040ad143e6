"""A streamparse project's folders, and its config.json."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from txstorm.config import KEYS, is_secret
from txstorm.errors import ConfigError
from txstorm.mistakes import suggest

CONFIG = "config.json"
INSTALL = "pip install 'txstorm[streamparse]'"

_LOG_KEYS = "path", "file", "max_bytes", "backup_count", "level"


class StreamparseProject:
    """The project of one topology file, in one of its environments."""

    def __init__(self, root: Path, topology: Path, config: dict[str, Any], env: object) -> None:
        self.root = root
        self.source = root / "src"
        self.topology = topology
        self._config = config
        envs = self._section(config, "envs")
        self.env = self._choose(envs, env)
        self._env = self._section(envs, self.env or "")
        if self._env.get("serializer", config.get("serializer")) not in (None, "json"):
            raise ConfigError(
                f"{root / CONFIG} names a serializer other than json, whose conversions txstorm "
                "does not copy: remove it, once the components expect JSON's"
            )

    @classmethod
    def find(cls, file: Path, conf: Mapping[str, Any]) -> "StreamparseProject | None":
        file, env = file.parent.resolve() / file.name, conf.get(KEYS["streamparse_env"])
        usual_root = file.parent.parent
        is_usual = file.parent.name == "topologies" and (usual_root / "src").is_dir()
        for root in file.parents:
            config = _read(root / CONFIG, strict=is_usual and root == usual_root)
            folder = config.get("topology_specs")
            if isinstance(folder, str) and (root / folder).resolve() == file.parent:
                return cls(root, file, config, env)
        # Many keep config.json out of version control, since it may hold a password.
        return cls(usual_root, file, {}, env) if is_usual else None

    def add_to_path(self) -> None:
        sys.path.insert(0, str(self.source))
        sys.path.append(str(self.root))

    @property
    def options(self) -> dict[str, Any]:
        """The environment's settings."""
        options, log = dict(self._section(self._env, "options")), self._section(self._env, "log")
        for key in _LOG_KEYS:
            value = log.get(key, self._env.get(f"log_{key}"))
            if value not in (None, ""):
                options[f"pystorm.log.{key}"] = str(value).lower() if key == "level" else value
        return options

    @property
    def node_count(self) -> int:
        """How many nodes the environment lists. streamparse submits a worker for each."""
        nodes = self._env.get("workers")
        return len(nodes) if isinstance(nodes, list) else 0

    @property
    def requirements(self) -> Path:
        folder = str(self._config.get("virtualenv_specs", "virtualenvs"))
        return self.root / folder / f"{self.topology.stem}.txt"

    def config_for_nodes(self) -> str:
        """What a worker needs of config.json, which leaves out its hosts and passwords."""
        folder = self.topology.parent.relative_to(self.root).as_posix()
        options = {key: value for key, value in self.options.items() if not is_secret(key)}
        envs = {self.env: {"options": options}} if self.env else {}
        return json.dumps({"topology_specs": folder, "envs": envs})

    def _choose(self, envs: dict[str, Any], wanted: object) -> str | None:
        if wanted is None and len(envs) <= 1:
            return next(iter(envs), None)
        if wanted is not None and (str(wanted) in envs or not envs):
            return str(wanted)
        advice = f"choose one, as in -o {KEYS['streamparse_env']}={next(iter(envs))}"
        raise ConfigError(
            f"{self.root / CONFIG} has the environments {list(envs)}"
            + (f", but no {wanted!r}: {suggest(wanted, envs, advice)}" if wanted else f": {advice}")
        )

    def _section(self, parent: dict[str, Any], key: str) -> dict[str, Any]:
        section = parent.get(key) or {}
        if not isinstance(section, dict):
            raise ConfigError(f"in {self.root / CONFIG}, {key!r} must be an object, in braces")
        return section


def _read(path: Path, strict: bool) -> dict[str, Any]:
    """Unless it is `strict`, the file may be some other program's."""
    data = b""
    try:
        config = json.loads(data := path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        if strict or b'"topology_specs"' in data:
            raise ConfigError(f"cannot read {path}: {error}") from None
        return {}
    return config if isinstance(config, dict) else {}
