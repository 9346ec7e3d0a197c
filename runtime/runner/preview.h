// Arrays for people to read.
#pragma once

#include "runtime/formats/array.h"

namespace gradc::runner {

/// The name, the type and the values in aligned columns. Floats are rounded, and a large array shows only its corners.
std::string preview(const formats::NamedArray &named);

} // namespace gradc::runner
