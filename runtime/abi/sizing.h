// Finds the sizes of an entry point's dims from the shapes of its inputs. This is for the core's clients.
#pragma once

#include "runtime/abi/abi.h"

#include <memory>
#include <string>
#include <vector>

namespace gradc::abi {

/// A compiled entry point with the shapes that it has at another number of rows. Its `arguments` are not for that.
class SizedEntry : public Entry {
public:
  SizedEntry(const Program &program, const Entry &compiled, int64_t rows)
      : Entry(compiled), sizes(compiled.dims, compiled.dims + program.dims.size) {
    for (int64_t i = 0; i < tensorCount(); ++i) {
      Tensor own = tensor(i);
      std::vector<int64_t> &shape = shapes.emplace_back(own.shape.begin(), own.shape.end());
      if (int64_t axis = arguments[i].rowAxis; axis >= 0)
        shape[axis] = shape[axis] / sizes[rowDim] * rows;
      own.shape.items = shape.data();
      tensors.push_back(own);
    }
    sizes[rowDim] = rows;
    dims = sizes.data();
    inputs.items = tensors.data();
    outputs.items = tensors.data() + inputs.size;
  }
  SizedEntry(const SizedEntry &) = delete;

private:
  std::vector<int64_t> sizes;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<Tensor> tensors;
};

/// The same entry point as `entry` at the compiled sizes for which `fits(candidate)` holds, or null.
template <typename Fits>
const Entry *findCompiled(const Program &program, const Entry &entry, Fits fits) {
  for (const Entry &candidate : program.specializations)
    if (candidate.index == entry.index && fits(candidate))
      return &candidate;
  return nullptr;
}

/// The same at any number of rows. `elementsOf(i)` counts the elements that the caller has for input i.
template <typename Fits, typename ElementsOf>
std::unique_ptr<SizedEntry> findRows(const Program &program, const Entry &entry, Fits fits, ElementsOf elementsOf) {
  std::unique_ptr<SizedEntry> sized;
  auto fitsAtSomeRows = [&](const Entry &candidate) {
    for (int64_t i = 0; i < candidate.inputs.size; ++i) {
      if (candidate.arguments[i].rowAxis < 0 || candidate.arguments[i].bytes == 0)
        continue;
      int64_t perRow = candidate.inputs[i].elements() / candidate.dims[candidate.rowDim];
      sized = std::make_unique<SizedEntry>(program, candidate, elementsOf(i) / perRow);
      return fits(*sized);
    }
    return false;
  };
  return findCompiled(program, entry, fitsAtSomeRows) ? std::move(sized) : nullptr;
}

/// "batch = 1, 8 or 64", or "batch = any size" where `entry` takes that.
inline std::string sizesText(const Program &program, const Entry *entry, int64_t dim) {
  const List<int64_t> &sizes = program.dims[dim].sizes;
  std::string text = program.dims[dim].name + std::string(" = ");
  if (entry && entry->rowDim == dim)
    return text + "any size";
  for (int64_t i = 0; i < sizes.size; ++i)
    text += (i == 0 ? "" : i + 1 == sizes.size ? " or " : ", ") + std::to_string(sizes[i]);
  return text;
}

/// What a message about a wrong shape ends with: the other sizes that `entry` takes, or why it takes none.
inline std::string otherSizesText(const Program &program, const Entry &entry) {
  std::string text;
  for (int64_t dim = 0; dim < program.dims.size; ++dim)
    if (program.dims[dim].sizes.size > 1 || entry.rowDim == dim)
      text += (text.empty() ? "; " + std::string(entry.name) + " takes " : ", and ") + sizesText(program, &entry, dim);
  return *entry.whyFixed ? text + "; " + entry.whyFixed : text;
}

} // namespace gradc::abi
