"""CMake projects that use an installed gradc."""

from pathlib import Path

from support.commands import call


class Project:
    """In the folder `source`, which has a space in its path as users' folders do."""

    def __init__(self, installed, languages, commands, files):
        self.installed, self.source, self.binary = installed, Path("my project").resolve(), Path("my build").resolve()
        self.source.mkdir()
        head = f"cmake_minimum_required(VERSION 3.20)\nproject(consumer {languages})\nfind_package(gradc REQUIRED)\n"
        for name, text in {"CMakeLists.txt": head + commands, **files}.items():
            (self.source / name).write_text(text)

    def configure(self, *options, generator="Ninja", status=0):
        folders = "-S", self.source, "-B", self.binary, f"-DCMAKE_PREFIX_PATH={self.installed}"
        return call("cmake", *folders, "-G", generator, *options, status=status)

    def build(self):
        return call("cmake", "--build", self.binary).stdout

    def run(self, program="app"):
        self.build()
        return call(self.binary / program).stdout
