"""Compiles the hot path where a C compiler exists. The metadata is in setup.cfg."""

import multiprocessing
import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError


class BuildAllOrNothing(build_ext):
    """The compiled modules call each other in C, so half a build would not import."""

    def run(self) -> None:
        self.parallel = os.cpu_count()
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"txstorm will run as plain Python: {error}")
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions = []


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    return Extension(name, [str(source)], extra_compile_args=["-O3", "-g0", "-fno-plt"])


package = Path("txstorm")
# A .pxd gives C types to any .py beside it, unless that has a .pyx twin to stand in for it.
typed = {
    path.with_suffix(""): path
    for path in package.rglob("*.py")
    if path.with_suffix(".pxd").exists()
}
twins = {path.with_suffix(""): path for path in package.rglob("*.pyx")}

setup(
    cmdclass={"build_ext": BuildAllOrNothing},
    ext_modules=cythonize(
        [extension(source) for source in sorted((typed | twins).values())],
        # Any other way of starting a process would run this file again.
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "annotation_typing": False,
            "auto_pickle": False,
            "binding": False,  # Built-in methods are quicker to call.
            "embedsignature": True,
            "embedsignature.format": "clinic",
        },
    ),
)
