// NumPy's zip archive of .npy files.
#pragma once

#include "runtime/formats/archive.h"
#include "runtime/formats/file.h"

namespace gradc::formats {

/// Stored members share the file's memory. Compressed ones are inflated when they are read.
Archive parseNpz(const Bytes &file);

void writeNpz(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata);

} // namespace gradc::formats
