import os

import lit.formats

build = lit_config.params.get("build", os.path.join(os.path.dirname(__file__), "../../build"))
build = os.path.abspath(build)

config.name = "lit"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = os.path.join(build, "tests/lit")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(build, "bin"), lit_config.params.get("llvm", "/usr/lib/llvm-22/bin"), os.environ["PATH"]]
)
