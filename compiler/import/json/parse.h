// From a graph file's text to JSON, within the limits on its size and nesting.
#pragma once

#include "compiler/import/json/field.h"

namespace gradc {

Json readJson(llvm::StringRef path);

} // namespace gradc
