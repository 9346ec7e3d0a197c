"""How many threads a model starts by default."""

import os

import pytest
from support.commands import call, node, write_graph

# Reads the cgroup's files from the working folder, claims eight processors, and reports each thread.
SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

FILE *fopen(const char *path, const char *mode) {
  FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
  if (!strcmp(path, "/proc/self/cgroup"))
    return real("cgroup", mode);
  return real(strncmp(path, "/sys/fs/cgroup/", 15) ? path : path + 15, mode);
}
int sched_getaffinity(int process, size_t size, unsigned char *mask) {
  *mask = 0xff;
  return 0;
}
int pthread_create(void *thread, void *attributes, void *body, void *argument) {
  int (*real)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");
  fputs("a thread\n", stderr);
  return real(thread, attributes, body, argument);
}
"""
NESTED = {"cgroup": "0::/user.slice/job 1"}
NESTED_V1 = {"cgroup": "5:cpuset:/other\n4:cpuacct,cpu:/docker/id/job\n1:name=systemd:/other\n0::/"}


def version_1(group, quota):
    files = {"cpu.cfs_quota_us": str(quota), "cpu.cfs_period_us": "100000", "cgroup.procs": ""}
    return {f"cpu/{group}/{name}": text for name, text in files.items()}


LIMITS = [
    ({}, 8),
    ({"cpu.max": "max 100000"}, 8),
    ({"cpu.max": "250000 100000"}, 3),
    ({"cpu.max": "50000 100000"}, 1),
    ({"cpu.max": "2000000 100000"}, 8),
    (version_1(".", -1), 8),
    (version_1(".", 200000), 2),
    (NESTED | {"user.slice/job 1/cpu.max": "300000 100000"}, 3),
    (NESTED | {"user.slice/job 1/cpu.max": "max 100000", "user.slice/cpu.max": "200000 100000"}, 2),
    (NESTED | {"user.slice/job 1/cpu.max": "400000 100000", "cpu.max": "600000 100000"}, 4),
    (NESTED | {"user.slice/job 2/cpu.max": "100000 100000"}, 8),
    (NESTED_V1 | version_1("docker/id/job", -1) | version_1("docker", 500000) | version_1("other", 100000), 5),
    (NESTED_V1 | version_1(".", 600000) | version_1("job", 300000), 3),
]


@pytest.fixture(scope="module")
def built(gradc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    call("cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "shim.so", input=SHIM)
    nodes = [node("wide", "expand", "x", [512, 512]), node("noise", "rand_like", "wide"), node("y", "sum", "noise")]
    graph = write_graph(folder / "m.json", inputs={"x": {"shape": []}}, nodes=nodes, outputs=["y"])
    call(gradc, "compile", graph, "-o", folder / "model")
    return folder


@pytest.mark.parametrize(("files", "threads"), LIMITS)
def test_the_default_follows_affinity_and_quota(built, tmp_path, files, threads):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    done = call(built / "model", "run", "x=1", cwd=tmp_path, env=os.environ | {"LD_PRELOAD": str(built / "shim.so")})
    assert done.stderr.count("a thread") == threads - 1


@pytest.mark.parametrize(("asked", "threads"), [(3, 3), (8, 8), (100, 8)])
def test_no_thread_starts_that_has_no_processor(built, asked, threads):
    done = call(
        built / "model", "run", "x=1", "--threads", asked, env=os.environ | {"LD_PRELOAD": str(built / "shim.so")}
    )
    assert done.stderr.count("a thread") == threads - 1
