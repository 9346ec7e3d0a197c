// Picks the sizes of the dims by the shapes of the data.
#pragma once

#include "runtime/runner/data.h"

namespace gradc::runner {

/// `entry` at the compiled sizes that `inputs` have, whose tensors become that one's. Failing that, `entry` itself.
const abi::Entry &fitCompiled(const abi::Entry &entry, std::vector<Input> &inputs);

/// The same, for all of the entry's inputs, at any number of rows if it takes that. Refuses inputs that fit no sizes.
const abi::Entry &fitEntry(const abi::Entry &entry, std::vector<Input> &inputs);

} // namespace gradc::runner
