#include "runtime/runner/preview.h"

#include "runtime/formats/literal.h"
#include "runtime/formats/scalar.h"
#include "runtime/runner/text.h"

#include <algorithm>
#include <cmath>

namespace gradc::runner {
namespace {

constexpr int64_t mostShownWhole = 200, edgeItems = 3;
constexpr size_t lineWidth = 100;

class Printer {
public:
  explicit Printer(const formats::Array &array) : array(array) {}

  std::string print() {
    axisText(0, 0); // This finds the width of the columns.
    return axisText(0, 0);
  }

private:
  std::string cell(int64_t index) {
    double value = formats::loadDouble(array, index);
    std::string text =
        isFloat(array.element) && std::isfinite(value) ? format("%.6g", value) : formats::spell(array, index);
    width = std::max(width, text.size());
    return text.insert(0, width - text.size(), ' ');
  }

  /// `slice` counts through the axes before `axis`.
  std::string axisText(size_t axis, int64_t slice) {
    if (axis == array.shape.size())
      return cell(slice);
    int64_t size = array.shape[axis];
    bool abbreviate = array.elements() > mostShownWhole && size > 2 * edgeItems;
    size_t axesInside = array.shape.size() - axis - 1;
    int64_t perLine = axesInside ? 1 : std::max<int64_t>(lineWidth / (width + 2), 2 * edgeItems + 1);
    std::string newLine = (axesInside > 1 ? ",\n\n" : ",\n") + std::string(axis + 1, ' '), text = "[";
    for (int64_t i = 0, shown = 0; i < size; ++i, ++shown) {
      text += shown == 0 ? "" : shown % perLine ? ", " : newLine;
      if (abbreviate && i == edgeItems) {
        text += "...";
        i = size - edgeItems - 1;
      } else {
        text += axisText(axis + 1, slice * size + i);
      }
    }
    return text + "]";
  }

  const formats::Array &array;
  size_t width = 0;
};

} // namespace

std::string preview(const formats::NamedArray &named) {
  const formats::Array &array = named.array;
  std::string values = array.elements() == 0 ? "[]" : Printer(array).print();
  return named.name + ": " + toString(array.element, array.shape) +
         (values.find('\n') == std::string::npos ? " = " : " =\n") + values;
}

} // namespace gradc::runner
