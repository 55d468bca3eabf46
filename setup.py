"""The C extension. Everything else about the package is in pyproject.toml."""

import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# By the start of the target's platform tag: its folders under core/os, and its libraries.
SYSTEMS = {
    "linux": (["posix", "linux"], ["m", "dl", "pthread"]),
    "macosx": (["posix", "macos"], []),
    "win": (["windows"], ["advapi32", "bcrypt"]),
    "mingw": (["windows"], ["advapi32", "bcrypt"]),
}
MSVC_FLAGS = ["/std:c11", "/experimental:c11atomics", "/utf-8"]
FLAGS = ["-std=c11", "-fvisibility=hidden"]

platform = sysconfig.get_platform()
system = next((name for name in SYSTEMS if platform.startswith(name)), None)
if system is None:
    raise SystemExit(f"tripcoil builds on Linux, macOS and Windows, and not on {platform}")
folders, libraries = SYSTEMS[system]


class BuildExtension(build_ext):
    """Gives each compiler its own flags."""

    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            extension.extra_compile_args = MSVC_FLAGS
        else:
            extension.extra_compile_args = FLAGS + (["-fno-plt"] if system == "linux" else [])
        super().build_extension(extension)


def files(*patterns: str) -> list[str]:
    return sorted(path for pattern in patterns for path in glob(pattern, recursive=True))


layer = [f"core/os/{folder}/*.c" for folder in folders]
setup(
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        Extension(
            "tripcoil._core",
            sources=files("core/*/*.c", *layer, "python/ext/**/*.c"),
            depends=files("core/**/*.h", "python/ext/**/*.h"),
            include_dirs=["core", "python"],
            libraries=libraries,
        )
    ],
)
