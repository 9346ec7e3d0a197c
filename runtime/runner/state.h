// Moves a model's state to and from files of named arrays.
#pragma once

#include "runtime/formats/archive.h"
#include "runtime/runner/model.h"

namespace gradc::runner {

/// The weights are PyTorch's `state_dict`. The rest is the optimizer's and the random state. Of both, what a call in
/// eval mode may change is carried: the buffers and the random state.
enum class Part { weights, rest, carried };

std::vector<abi::Tensor> tensorsOf(Part part);
Strings namesOf(Part part);

std::vector<NamedArray> getState(const Model &model, Part part);
/// Takes what `getState` gave.
void putState(Model &model, Part part, const std::vector<NamedArray> &arrays);

/// `archive` must hold all of `part` and nothing else. The error lists what differs. An exported module's weights may
/// also be given as its `state_dict`.
void setState(Model &model, Part part, const formats::Archive &archive);

/// The parameters that the program starts from made-up values: random ones, or one constant for an optimizer to change.
Strings untrainedParameters();

} // namespace gradc::runner
