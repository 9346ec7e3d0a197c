"""The Debian package, and a new user's first steps."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import EXAMPLES, IRIS, call, result


def test_the_package_trains_iris_without_the_checkout(gradc, tmp_path):
    call("cpack", "--config", Path(gradc).parents[1] / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = Path().glob("gradc_*.deb")
    depends = re.findall(r"(?:^|, )([^ ,\n]+)", call("dpkg-deb", "--field", package, "Depends").stdout)
    assert {"gcc", "libc6-dev", "libllvm22", "libmlir-22", "libprotobuf-lite32"} <= set(depends)
    call("apt-get", "install", "--simulate", package.resolve())

    call("dpkg-deb", "--extract", package, "root")
    usr = tmp_path / "root/usr"
    # An empty folder takes the checkout's place, for this command alone.
    hidden = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        EXAMPLES.parent,
    )
    example = Path(sys.executable).resolve(), usr / "share/gradc/examples/train_iris.py", usr / "bin/gradc", "demo"
    assert int(re.search(r"(\d+) of 30", call(*hidden, *example).stdout)[1]) >= 28


def test_the_first_screen_of_the_manual_gives_a_program(installed):
    page = (EXAMPLES.parent / "docs/embedding.md").read_text()
    source, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    shutil.copy(IRIS, ".")
    Path("app.c").write_text(source)
    done = call("sh", "-ec", commands, env=os.environ | {"PATH": f"{installed}/bin:{os.environ['PATH']}"})
    expected = result(installed / "bin/gradc", "run", IRIS, "x=[[5.1, 3.5, 1.4, 0.2]]")["logits"][0]
    assert [float(word) for word in done.stdout.split()] == pytest.approx(expected, rel=1e-5)
