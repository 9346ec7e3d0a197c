#include "compiler/import/json/reference.h"

#include "compiler/import/json/keys.h"
#include "compiler/import/json/registry.h"

#include <nlohmann/json.hpp>

using llvm::StringRef;

namespace gradc {
namespace {

Json objectSchema(llvm::ArrayRef<keys::Key> keys, const std::vector<std::string> &required, bool open = false) {
  Json schema{{"type", "object"}};
  for (const keys::Key &key : keys) {
    Json &property = schema["properties"][key.name.str()] = {{"description", key.description.str()}};
    property.update(Json::parse(key.schema.str()));
  }
  schema["required"] = required;
  schema["additionalProperties"] = open;
  return schema;
}

/// An object of a `name` and that function's keywords.
Json callSchema(const Json &name) {
  return {{"type", "object"}, {"properties", {{"name", name}}}, {"required", {"name"}}};
}

/// Editors offer the names, and accept them with or without an underscore at the end.
Json nameSchema(const Family &family, const char *otherSpellings) {
  return {{"type", "string"}, {"anyOf", {{{"enum", family.names()}}, {{"pattern", otherSpellings}}}}};
}

} // namespace

void printOps(llvm::raw_ostream &out, bool markdown) {
  llvm::MapVector<StringRef, std::vector<const Signature *>> topics;
  for (const Signature &signature : signatures())
    topics[signature.topic].push_back(&signature);
  if (markdown)
    out << "# Ops\n\n`gradc ops --markdown` writes this page. It lists " << ops.names().size()
        << " ops and modules, and the inits, optimizers and schedules.\n"
           "Each behaves as in PyTorch 2.10. [Graph files](graphs.md) says how to call them.\n\n";
  llvm::ListSeparator gap("\n");
  for (const auto &[topic, members] : topics) {
    out << gap << (markdown ? "## " : "") << topic << (markdown ? "\n\n| signature | gives |\n| --- | --- |\n" : "\n");
    for (const Signature *signature : members) {
      auto cell = [](StringRef text) { return llvm::join(llvm::split(text, '|'), "\\|"); };
      if (markdown)
        out << "| `" << cell(signature->str()) << "` | " << cell(signature->doc) << " |\n";
      else
        out << "  " << signature->str() << "\n      " << signature->doc << "\n";
    }
  }
}

void printSchema(llvm::raw_ostream &out) {
  Json schema{{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", "A gradc graph file"}};
  schema.update(objectSchema(keys::graph, {}));
  Json initName = nameSchema(inits, "[^_]$");
  schema["$defs"] = {
      {"names", {{"type", {"string", "array"}}, {"items", {{"type", "string"}}}}},
      {"dtype", {{"enum", dtypeNames()}}},
      {"input", objectSchema(keys::input, {"shape"})},
      {"state", objectSchema(keys::state, {"shape"})},
      {"node", objectSchema(keys::node, {"name", "op"})},
      {"op", nameSchema(ops, "_$")},
      {"init_name", initName},
      {"init", {{"anyOf", {{{"$ref", "#/$defs/init_name"}}, callSchema({{"$ref", "#/$defs/init_name"}})}}}},
      {"optimizer", objectSchema(keys::optimizer, {"name"}, /*open=*/true)},
      {"optimizer_name", {{"enum", optimizers.names()}}},
      {"schedule", callSchema({{"enum", schedules.names()}})},
  };
  out << schema.dump(1) << '\n';
}

} // namespace gradc
