// nlohmann's JSON, for the readers' own use.
#pragma once

#include <nlohmann/json.hpp>

namespace gradc::formats {

using Json = nlohmann::json;

/// The library's message, without its `[json.exception...]` tag.
inline std::string reasonOf(const Json::exception &error) {
  std::string_view message = error.what();
  return std::string(message.substr(message.find("] ") + 2, 200));
}

} // namespace gradc::formats
