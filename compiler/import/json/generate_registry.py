"""Turns the declarations in the op library's headers into the table that binds graph files to them.

    generate_registry.py OUTPUT.cpp SOURCE_ROOT HEADER...

An op is a function in ir/ops/*.h with a `///` comment. Headers in folders below only supply enum classes.

- A namespace inside `gradc` becomes a prefix, as in `nn.Linear`.
- `std` and C++'s keywords take a trailing underscore, which is dropped here: `float_` is `float`.
- `Tensor mask /*= {}*/` gives a default where C++ allows none, before a required parameter.
- `inline constexpr auto &ReLU = relu;` gives an op a second name.
- An op in place, such as `add_`, needs no declaration: the binding makes it from `add`.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

KEYWORDS = {"and", "or", "xor", "not", "bool", "char", "short", "int", "long", "float", "double", "std"}
TYPE_NAMES = {"int64_t": "int", "double": "float", "llvm::StringRef": "str", "DType": "dtype", "Ints": "ints"}
TYPE_NAMES |= {"Floats": "floats", "TensorList": "Tensors", "Literal": "numbers", "Padding": "ints|'same'|'valid'"}
DEFAULT_NAMES = {"true": "True", "false": "False", "{}": "None", "std::nullopt": "None", "INFINITY": "inf"}

ENUM = re.compile(r"enum class (\w+)[^{;]*\{([^}]*)\}")
ITEM = re.compile(
    r"^namespace (?P<opened>[\w:]+) \{|^(?P<closed>\} // namespace)"
    r"|^inline constexpr auto &(?P<alias>\w+) = (?P<target>\w+);"
    r"|(?P<doc>(?:^///.*\n)+)(?P<result>Tensor|TensorList|Optimizer|Schedule)\s+(?P<name>\w+)\((?P<parameters>[^;]*)\);",
    re.MULTILINE,
)
PARAMETER = re.compile(r"(?:const )?(?P<type>.+?)[ &]+(?P<name>\w+)(?: (?:/\*)?= ?(?P<default>.+?)(?:\*/)?)?")

Enums = dict[str, list[str]]


def public_name(name: str) -> str:
    return name[:-1] if name.endswith("_") and name[:-1] in KEYWORDS else name


@dataclass
class Parameter:
    type: str
    name: str
    default: str | None

    def shown_type(self, enums: Enums) -> str:
        bare = re.sub(r"std::optional<(.*)>", r"\1", self.type)
        return "|".join(f"'{word}'" for word in enums[bare]) if bare in enums else TYPE_NAMES.get(bare, bare)

    def shown_default(self) -> str:
        text = DEFAULT_NAMES.get(self.default or "", self.default or "")
        text = re.sub(r"^\w+::(\w+)$", lambda word: f"'{public_name(word[1])}'", text)
        return text.translate(str.maketrans('{}"', "[]'")).replace("'boolean'", "'bool'")


@dataclass
class Function:
    topic: str
    namespaces: list[str]
    name: str
    doc: str
    result: str
    parameters: list[Parameter]
    target: str | None = None

    def row(self, enums: Enums) -> str:
        name = ".".join([*self.namespaces[1:], public_name(self.name)])
        texts = ", ".join(map(json.dumps, [name, self.topic, self.doc, TYPE_NAMES.get(self.result, self.result)]))
        described = [(public_name(p.name), p.shown_type(enums), p.shown_default()) for p in self.parameters]
        parameters = ", ".join("{" + ", ".join(map(json.dumps, parameter)) + "}" for parameter in described)
        reads = "".join(
            f"{p.type} p{i}{f' = {p.default}' if p.default else '{}'}; call.read(p{i}); "
            for i, p in enumerate(self.parameters)
        )
        arguments = ", ".join(f"p{i}" for i in range(len(self.parameters)))
        scope = "::" + "::".join(self.namespaces)
        body = f"using namespace {scope}; {reads}call.run(), call.give({scope}::{self.name}({arguments}));"
        return f"  {{{texts}, {{{parameters}}},\n   [](Call &call) {{ {body} }}}},"


def parse_parameters(text: str) -> Iterator[Parameter]:
    for part in re.findall(r"(?:\{[^}]*\}|\([^)]*\)|[^,])+", " ".join(text.split())):
        match = PARAMETER.fullmatch(part.strip())
        if not match:
            sys.exit(f"cannot read the parameter '{part}'")
        yield Parameter(match["type"], match["name"], match["default"])


def parse_functions(text: str) -> Iterator[Function]:
    topic = text.splitlines()[0].removeprefix("// ").split(". ")[0].rstrip(".")
    opened: list[str] = []
    for item in ITEM.finditer(text):
        if item["opened"]:
            opened.append(item["opened"])
        elif item["closed"]:
            opened.pop()
        elif item["alias"]:
            doc = f"The same as `{public_name(item['target'])}`."
            yield Function(topic, "::".join(opened).split("::"), item["alias"], doc, "", [], item["target"])
        else:
            doc = " ".join(item["doc"].replace("///", " ").split())
            parameters = list(parse_parameters(item["parameters"]))
            yield Function(topic, "::".join(opened).split("::"), item["name"], doc, item["result"], parameters)


def parse_enums(text: str) -> Enums:
    found = ENUM.findall(re.sub(r"//.*", "", text))
    return {name: [public_name(word) for word in re.findall(r"\w+", words)] for name, words in found}


def main() -> None:
    output, root, *headers = map(Path, sys.argv[1:])
    texts = {header.relative_to(root): header.read_text() for header in sorted(headers)}
    enums = {name: words for text in texts.values() for name, words in parse_enums(text).items()}
    functions = [f for path, text in texts.items() if path.parent.name == "ops" for f in parse_functions(text)]
    by_name = {function.name: function for function in functions if function.namespaces == ["gradc"]}
    for alias in functions:
        if alias.target:
            alias.result, alias.parameters = by_name[alias.target].result, by_name[alias.target].parameters
    lines = [
        '#include "compiler/import/json/registry.h"',
        *(f'#include "{path}"' for path in texts),
        "namespace gradc {",
        "llvm::ArrayRef<Signature> signatures() {",
        "static const Signature all[] = {",
        *(function.row(enums) for function in functions),
        "};\nreturn all;\n}\n}\n",
    ]
    output.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
