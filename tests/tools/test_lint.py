"""The linter's search for files, and its cache, which must never hide a finding."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from scripts import sources, tidy

CLEAN = "inline int* Nothing() { return nullptr; }\n"
FAULTY = "inline int* Nothing() { return 0; }\n"
SETTINGS = "Checks: '-*,modernize-use-nullptr'\nWarningsAsErrors: '*'\n"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def root(tmp_path):
    # The path holds a space, a regular expression's operator, and a name that is skipped inside.
    root = tmp_path / "build/my c++"
    main = f'#include "a.h"\n#ifdef FAULT\nnamespace b {{ {FAULTY} }}\n#endif\n'
    write(root, {".clang-tidy": SETTINGS, "a.h": CLEAN, "a.cc": main})
    return root


@pytest.fixture
def check(tmp_path, capsys):
    def run(root, *flags):
        file = str(root / "a.cc")
        command = shlex.join(["c++", f"-I{root}", *flags, "-o", "a.o", "-c", file])
        database = root / "compile_commands.json"
        database.write_text(
            json.dumps([{"directory": str(root), "file": file, "command": command}])
        )
        passed = tidy.check(root, database, sources.find(root).c_family, tmp_path / "passes")
        return passed, capsys.readouterr().out

    return run


def test_a_pass_serves_a_copy_in_another_folder(root, check, tmp_path):
    assert check(root) == (True, "1 files: 0 passed before, 0 failed\n")
    copy = shutil.copytree(root, tmp_path / "copy")
    assert check(copy) == (True, "1 files: 1 passed before, 0 failed\n")


@pytest.mark.parametrize(
    ("files", "flags", "finding"),
    [
        ({"a.cc": '#include "a.h"\nint* p = 0;\n'}, [], "use-nullptr"),
        ({"a.h": FAULTY}, [], "use-nullptr"),
        ({}, ["-DFAULT"], "use-nullptr"),
        ({".clang-tidy": SETTINGS.replace("nullptr", "trailing-*")}, [], "trailing-return-type"),
        ({"a.h": '#include "gone.h"\n'}, [], "'gone.h' file not found"),
        ({"b.h": CLEAN}, [], "b.h: error: nothing compiles or includes this file"),
        ({"b.cc": CLEAN}, [], "b.cc: error: nothing compiles or includes this file"),
    ],
)
def test_a_change_after_a_pass_is_found_every_time(root, check, files, flags, finding):
    assert check(root)[0]
    write(root, files)
    for _ in range(2):
        passed, output = check(root, *flags)
        assert not passed
        assert finding in output


@pytest.mark.parametrize(
    ("name", "macro"), [("neon", "__ARM_NEON"), ("avx2", "__AVX2__"), ("avx512", "__AVX512F__")]
)
def test_a_kernel_outside_the_build_is_checked_for_its_own_target(root, check, name, macro):
    write(root, {f"tile_{name}.cc": f"#ifdef {macro}\n{FAULTY}#endif\n"})
    passed, output = check(root)
    assert not passed
    assert "use-nullptr" in output


OWNERS = """
struct Text { Text(); Text(const Text&); ~Text() {} };
struct Pair { Text first; Text second; };
struct Outer { Pair pair; Text text; };
Text Make();
bool Use(const Pair&);
"""


@pytest.mark.parametrize(
    ("faulty", "mended", "finding"),
    [
        ("Outer o{{Make(), Make()}, Make()};", "Outer o{Pair{Make(), Make()}, Make()};", "nested"),
        ("b = b && Use({Make(), Make()});", "if (b) b = Use({Make(), Make()});", "conditional"),
        (
            "b = b ? Use({Make(), Make()}) : b;",
            "b = b ? [] { return Use({Make(), Make()}); }() : b;",
            "conditional",
        ),
    ],
)
def test_what_gcc_compiles_wrongly_is_found(root, check, faulty, mended, finding):
    shutil.copy(Path(tidy.__file__).parents[1] / ".clang-tidy", root)

    def check_statement(statement):
        write(root, {"a.h": OWNERS, "a.cc": f'#include "a.h"\nvoid F(bool& b) {{ {statement} }}'})
        return check(root)

    assert f"custom-{finding}-aggregate" in check_statement(faulty)[1]
    passed, output = check_statement(mended)
    assert passed, output


def test_files_are_sorted_by_suffix_or_interpreter(tmp_path):
    ignored = ["build/a.cc", ".venv/a.py", "env/pyvenv.cfg", "env/a.py", "notes.md"]
    write(tmp_path, dict.fromkeys([*ignored, "core/build/a.h", "a.c", "a.pyi", "a.sh"], ""))
    write(tmp_path, {".ci/run": "#!/usr/bin/env bash\n", "tool": "#!/usr/bin/env python3\n"})
    assert sources.find(tmp_path) == sources.Sources(
        c_family=[tmp_path / "a.c", tmp_path / "core/build/a.h"],
        python=[tmp_path / "a.pyi", tmp_path / "tool"],
        shell=[tmp_path / ".ci/run", tmp_path / "a.sh"],
    )
