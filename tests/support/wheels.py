"""Makes small wheels, and has the real pip install them."""

import subprocess
import sys
from base64 import urlsafe_b64encode
from hashlib import sha256
from zipfile import ZipFile, ZipInfo


def make_wheel(folder, name, tag="py3-none-any", *, version="1", text=None, files=(), headers=()):
    """Its module holds `text`, and `TAG` in a second module tells its builds apart."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
    contents = {
        f"{name}/__init__.py": text or f"NAME = {name!r}\n",
        f"{name}/build.py": f"TAG = {tag!r} # {text}\n",
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **dict(files),
    }
    record = [
        f"{path},sha256={_hash(data)},{len(data.encode())}\n" for path, data in contents.items()
    ]
    contents[f"{info}/RECORD"] = "".join(record) + f"{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{name}-{version}-{tag}.whl"
    with ZipFile(wheel, "w") as archive:
        for path, data in contents.items():
            entry = ZipInfo(path)
            entry.external_attr = (0o100755 if data.startswith("#!") else 0o100644) << 16
            archive.writestr(entry, data)
    return wheel


def make_tool(folder, tag="py3-none-any"):
    """A package with a command, a script, a program among its modules, and a library."""
    files = {
        "tool-1.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
        "tool-1.data/scripts/tool-script": "#!python\nimport tool; tool.main()\n",
        "tool-1.data/data/lib/libtool.so": "",
        "tool-1.data/data/share/man/man1/tool.1": "",
        "tool/helper": "#!/bin/sh\necho helper\n",
    }
    return make_wheel(folder, "tool", tag, text="def main(): print('tool')\n", files=files)


def install(prefix, *arguments):
    """Returns the folder to put on `sys.path`."""
    pip = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile"
    subprocess.run([*pip, f"--prefix={prefix}", *arguments], check=True)
    return next(prefix.glob("lib/*/site-packages"))


def _hash(text):
    return urlsafe_b64encode(sha256(text.encode()).digest()).decode().rstrip("=")
