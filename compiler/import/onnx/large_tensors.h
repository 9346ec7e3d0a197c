// Protobuf would copy every tensor of a model into memory, so the large ones are taken out before it parses.
#pragma once

#include <string>

namespace gradc::importer {

/// The serialised `model`, in which each large initializer has become external data in the model's own file. A message
/// that cannot be followed stays as it is, for the parser to refuse.
std::string withLargeTensorsLeftOut(std::string_view model, const std::string &fileName);

} // namespace gradc::importer
