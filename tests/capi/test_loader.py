"""A library's `load` takes the safetensors files that the reference reader takes, and no others."""

import struct
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, deserialize
from support.commands import call, write_graph
from support.library import FILE_FAILED, OK, Model

SHAPES = {"a": [2], "b": [2], "none": [0]}
DATA = np.float32([1, 2, 3, 4]).tobytes()


def entry(name, offsets, more=b""):
    shape = str(SHAPES[name]).encode()
    return b'"%s":{%s"dtype":"F32","shape":%s,"data_offsets":%s}' % (name.encode(), more, shape, offsets)


def file(first=b"", more=b"", a=b"[0,8]", b=b"[8,16]", none=b"[8,8]", last=b"", data=DATA):
    header = b"{%s%s,%s,%s}%s" % (first, entry("a", a, more), entry("b", b), entry("none", none), last)
    return struct.pack("<Q", len(header)) + header + data


def metadata(value):
    return file(first=b'"__metadata__":%s,' % value)


TEXTS = [b"\\x", b"\\u12", b"\\ud800", b"\\udc00", b"\\ud800\\u0041", b"\n", b"\xff", b"\x80", b"\xc3", b"\xc0\x80"]
TEXTS += [
    b"\xed\xa0\x80",
    b"\xf4\x90\x80\x80",
    b"\xf8\x90\x80\x80",
    b"\\u0000",
    b"\\ud83d\\ude00\\/\\b",
    "é€😀".encode(),
]
VALUES = [b"", b"tru", b"nul l", b"01", b"-", b"1.", b".5", b"1e", b"[1,]", b"[}", b'{"a"}', b"1 2", b"NaN", b"+1"]
VALUES += [b"-0.5E+3", b'[true, false, null, {"a": []}]', b"[" * 100 + b"]" * 100, b"[" * 10**5 + b"]" * 10**5]
FILES = [
    file(),
    file(a=b"[8,16]", b=b"[0,8]", none=b"[16,16]", last=b"  \n"),
    file(b=b"[0,8]"),
    file(b=b"[0,8]", data=DATA[:8]),
    file(b=b"[4,12]"),
    file(b=b"[12,20]", data=DATA + bytes(4)),
    file(a=b"[4,12]", b=b"[12,20]", none=b"[4,4]", data=DATA + bytes(4)),
    file(data=DATA + bytes(1)),
    file(none=b"[4,4]"),
    file(none=b"[20,20]"),
    file(none=b"[0]"),
    file(a=b"[00,8]"),
    file(a=b"[0,8.0]"),
    file(a=b"[0,8,8]"),
    file(last=b"x"),
    file(last=b"\0"),
    *(file(more=field + b",") for field in [b'"dtype":"F32"', b'"shape":[2]', b'"data_offsets":[0,8]']),
    *(file(more=b'"other":%s,' % value) for value in VALUES),
    *(metadata(b'{"k":"%s"}' % text) for text in TEXTS),
    *map(metadata, [b"null", b"{}", b"[]", b'"k"', b'{"k":1}', b'{"k":null}', b'{"k":{}}', b'{},"__metadata__":{}']),
]


def test_it_agrees_with_the_reference(gradc):
    buffers = {name: {"shape": shape, "value": 0} for name, shape in SHAPES.items()}
    graph = write_graph(Path("net.json"), buffers=buffers, outputs=["a"])
    call(gradc, "compile", graph, "--emit", "shared", "-o", "libnet.so")
    model, taken = Model("libnet.so", "net"), 0
    for contents in [*FILES, file(last=b" " * 100_000_000)]:
        Path("file").write_bytes(contents)
        try:
            wanted = bytes(dict(deserialize(contents))["a"]["data"])
        except SafetensorError:
            assert model.load("file") == FILE_FAILED, contents[:200]
        else:
            assert model.load("file") == OK, (contents[:200], model.error())
            assert model.state("a", 2).tobytes() == wanted
            taken += 1
    assert 0 < taken < len(FILES)
