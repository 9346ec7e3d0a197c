// The keys of each object in a graph file, for the reader to check and the schema to describe.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace gradc::keys {

struct Key {
  /// `schema` is JSON, and may refer to the definitions in reference.cpp.
  llvm::StringRef name, schema, description;
};

constexpr Key graph[] = {
    {"$schema", R"({"type": "string"})", "For editors."},
    {"version", R"({"const": 1})", "The version of this format."},
    {"name", R"({"type": "string", "pattern": "^(?![0-9])(\\w|[^ -~])+$"})", "The prefix of the generated symbols."},
    {"dims", R"({"type": "object", "additionalProperties": {"type": "integer", "minimum": 0}})", "Named sizes."},
    {"inputs", R"({"type": "object", "additionalProperties": {"$ref": "#/$defs/input"}})", "What a call takes."},
    {"parameters", R"({"type": "object", "additionalProperties": {"$ref": "#/$defs/state"}})", "Trained state."},
    {"buffers", R"({"type": "object", "additionalProperties": {"$ref": "#/$defs/state"}})",
     "State that is not trained."},
    {"weights", R"({"type": "string"})", "A safetensors file, relative to this one, that gives state by name."},
    {"nodes", R"({"type": "array", "items": {"$ref": "#/$defs/node"}})", "The ops, each after those that it reads."},
    {"outputs", R"({"$ref": "#/$defs/names"})", "What forward returns."},
    {"updates", R"({"type": "object", "additionalProperties": {"type": "string"}})",
     "For each buffer, the value that replaces it after a call."},
    {"loss", R"({"type": "string"})", "The scalar to minimise."},
    {"wrt", R"({"$ref": "#/$defs/names"})", "The values whose gradients the entry point gradients returns."},
    {"optimizer", R"({"$ref": "#/$defs/optimizer"})", "A torch.optim class, with its keywords."},
};

constexpr Key shape{"shape", R"({"type": "array", "items": {"type": ["integer", "string"]}})", "Sizes and dims."};
constexpr Key dtype{"dtype", R"({"$ref": "#/$defs/dtype"})", "float32 if left out."};
constexpr Key requiresGrad{"requires_grad", R"({"type": "boolean"})", "false keeps parameters from being trained."};

constexpr Key input[] = {shape, dtype};

constexpr Key state[] = {
    shape,
    dtype,
    {"value", R"({"type": ["number", "boolean", "string", "array"]})", "Nested lists, or one number that fills it."},
    {"init", R"({"$ref": "#/$defs/init"})", "A function of torch.nn.init."},
    requiresGrad,
};

constexpr Key node[] = {
    {"name", R"({"$ref": "#/$defs/names"})", "The name of the result, or a list for several."},
    {"op", R"({"$ref": "#/$defs/op"})", "A function or nn module, as PyTorch spells it."},
    {"args", R"({"type": "array"})", "The positional arguments. For a module, those of its call."},
    {"kwargs", R"({"type": "object"})", "The keyword arguments. For a module, those of its constructor."},
    {"init", R"({"type": "object", "additionalProperties": {"$ref": "#/$defs/init"}})",
     "Another init for a module's state, by its name within the module."},
    requiresGrad,
};

/// Beside the keywords of the optimizer's class.
constexpr Key optimizer[] = {
    {"name", R"({"$ref": "#/$defs/optimizer_name"})", "A class of torch.optim."},
    {"param_groups", R"({"type": "array", "items": {"type": "object", "required": ["params"]}})",
     "Each lists parameters or modules in params, with keywords that hold for them alone."},
    {"clip_grad_norm", R"({"type": ["number", "object"]})", "max_norm, or an object of max_norm and norm_type."},
    {"schedule",
     R"({"anyOf": [{"$ref": "#/$defs/schedule"}, {"type": "array", "items": {"$ref": "#/$defs/schedule"}}]})",
     "A class of torch.optim.lr_scheduler, stepped after each update. Several apply in turn."},
    {"always_step", R"({"$ref": "#/$defs/names"})",
     "Parameters that are updated even if the loss does not depend on them."},
    {"never_step", R"({"$ref": "#/$defs/names"})", "Parameters that are not updated even if the loss depends on them."},
};

} // namespace gradc::keys
