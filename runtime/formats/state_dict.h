// Files that hold the `state_dict` of the PyTorch module that a graph was exported from.
#pragma once

#include "runtime/formats/archive.h"

namespace gradc::formats {

/// In the metadata of the weights that the exporter writes: a JSON object of the keys below.
constexpr const char *stateKeysKey = "gradc.state_dict";

/// Each key of a `state_dict`, and the state that it stands for. A tied weight has several keys. Constants and buffers
/// that are not persistent have none. A graph that was not exported has no keys at all.
class StateKeys {
public:
  void add(const std::string &key, const std::string &state) { states.emplace(key, state); }

  /// Gives each array of `archive` its state's name. Refuses copies of a tied weight that differ.
  Archive byState(Archive archive) const;
  /// Whether a file of weights may do without this one, which keeps its first value then.
  bool isOptional(const std::string &state, abi::Role role) const;

private:
  std::map<std::string, std::string> states;
};

} // namespace gradc::formats
