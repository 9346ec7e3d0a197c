// NumPy's zip archive of .npy files.
#pragma once

#include "runtime/shell/formats/archive.h"
#include "runtime/shell/formats/file.h"

namespace gradc::formats {

/// Stored members share the file's memory. Compressed ones are inflated when they are read.
Archive parseNpz(const Bytes &file);

void writeNpz(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata);

} // namespace gradc::formats
