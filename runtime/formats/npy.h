// NumPy's file for one array.
#pragma once

#include "runtime/formats/file.h"

namespace gradc::formats {

/// The result shares the file's memory, unless the file is big-endian or in Fortran order.
Array parseNpy(const Bytes &file);
Array readNpy(const std::string &path);

/// What comes before the data of `array`, which must not be bfloat16.
std::string npyHeader(const Array &array);

} // namespace gradc::formats
