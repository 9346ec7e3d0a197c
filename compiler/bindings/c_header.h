// A model's C header, which is also its manual.
#pragma once

#include "codegen/llvm/descriptor.h"
#include "compiler/bindings/interface.h"

namespace gradc {

struct HeaderFacts {
  bool gpu, freestanding;
  machine::Footprint footprint;
  /// The processors, as a list in words.
  std::string targets;
  /// Empty if the weights are embedded.
  std::string weightsFile;
};

/// What follows the first line.
std::string headerText(const Interface &model, const HeaderFacts &facts);

} // namespace gradc
