#include "ir/graph/error.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace gradc {

Location nodeLocation(MLIRContext *context, StringRef file, StringRef node, StringRef op) {
  Location location = FileLineColLoc::get(context, file, 0, 0);
  if (node.empty())
    return location;
  if (!op.empty())
    location = NameLoc::get(StringAttr::get(context, op), location);
  return NameLoc::get(StringAttr::get(context, node), location);
}

std::string errorMessage(Location location, const Twine &cause) {
  std::string text;
  llvm::raw_string_ostream out(text);
  if (auto file = location->findInstanceOf<FileLineColLoc>()) {
    out << file.getFilename().getValue();
    if (file.getLine() != 0)
      out << ':' << file.getLine() << ':' << file.getColumn();
    out << ": ";
  }
  out << "error: ";
  if (auto node = location->findInstanceOf<NameLoc>()) {
    out << "node '" << node.getName().getValue() << "'";
    if (auto op = dyn_cast<NameLoc>(node.getChildLoc()))
      out << " (" << op.getName().getValue() << ")";
    out << ": ";
  }
  out << cause;
  return text;
}

} // namespace gradc
