"""The Debian package."""

import re
import sys
from pathlib import Path

from support.commands import EXAMPLES, call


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
