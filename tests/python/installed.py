"""Tenon as a user has it: installed, then moved. conftest.py's `sdk` fixture makes one.

folder = sdk.project("mine", code_of("writing-a-provider.md"))
build = sdk.cmake(folder)  # With find_package(Tenon).
sdk.tenon("providers", TENON_PLUGIN_PATH=build)
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]


def code_of(page):
    """The files on a page of docs/, by name: each fenced block that opens with its file's name in
    a comment, such as `// shift.cc`, `/* plain.c */` or `# CMakeLists.txt`."""
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(r"^```(?:c|cpp|cmake)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    names = [re.match(r"(?://|/\*|#) ([\w-]+\.\w+)\b", block) for block in blocks]
    assert blocks and all(names), f"{page}: a block of code names no file, so nothing compiles it"
    return {name[1]: block for name, block in zip(names, blocks, strict=True)}


class Sdk:
    """Keywords in capitals are variables of the environment, which has none of Tenon's besides."""

    def __init__(self, build_dir, folder):
        self.folder = folder
        self.prefix = folder / "moved"
        self.plugins = self.prefix / "lib/tenon/plugins"
        self.first_prefix = folder / "installed"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("TENON_", "LD_"))
        } | {
            "CMAKE_PREFIX_PATH": str(self.prefix),
            "PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig"),
            # So that ccache knows a file again in the next run's temporary folder.
            "CCACHE_BASEDIR": str(folder),
            "CCACHE_NOHASHDIR": "1",
        }
        self.run("cmake", "--install", build_dir, "--prefix", self.first_prefix)
        self.first_prefix.rename(self.prefix)

    def execute(self, *command, cwd=None, **environment):
        return subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.environment | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, *command, **options):
        """What the command prints. It must succeed."""
        result = self.execute(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def tenon(self, *arguments, **options):
        return self.run(self.prefix / "bin/tenon", *arguments, **options)

    def project(self, name, files):
        """A new folder with `files`, which maps names to texts."""
        folder = self.folder / name
        folder.mkdir()
        for file, text in files.items():
            (folder / file).write_text(text)
        return folder

    def cmake(self, folder, *options):
        """Builds the project in `folder`, and returns the folder of the build."""
        options = [*options, f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS)}", "--no-warn-unused-cli"]
        if shutil.which("ccache"):
            options += [f"-DCMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("C", "CXX")]
        self.run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", *options)
        self.run("cmake", "--build", folder / "build", "--parallel", "2")
        return folder / "build"

    def pkg_config(self, *arguments):
        return shlex.split(self.run("pkg-config", *arguments))

    def compile(self, compiler, source, package, output, *link_flags):
        """Builds one file with pkg-config's flags. `compiler` is a command, as a list."""
        launcher = ["ccache"] if shutil.which("ccache") else []
        compiled = f"{output}.o"
        flags = [*WARNINGS, *compiler[1:], *self.pkg_config("--cflags", package)]
        self.run(*launcher, compiler[0], *flags, "-c", source, "-o", compiled)
        libraries = self.pkg_config("--libs", package)
        self.run(compiler[0], compiled, *link_flags, *libraries, "-o", output)
        return output
