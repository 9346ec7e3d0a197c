// The safetensors format: a length, a JSON header of that length, then the data.
#pragma once

#include "runtime/formats/archive.h"
#include "runtime/formats/file.h"

namespace gradc::formats {

/// The members share the file's memory.
Archive parseSafetensors(const Bytes &file);

void writeSafetensors(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata);

} // namespace gradc::formats
