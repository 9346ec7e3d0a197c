// The instructions that a target's code may hold, and where a processor says that it has them.
#pragma once

#include "codegen/target/target_model.h"
#include "runtime/abi/abi.h"

#include <vector>

namespace gradc::machine {

std::vector<abi::Feature> featuresOf(const TargetModel &target);

/// Puts the widest vectors first, and among equals the most features.
void sortBestFirst(std::vector<TargetModel> &targets);

} // namespace gradc::machine
