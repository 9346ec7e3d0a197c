// What this processor can run. `gradc_describe` picks the program by it.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

/// Refuses a processor that lacks instructions of the model's program.
int checkProcessor(abi::Model *model);

} // namespace gradc::core
