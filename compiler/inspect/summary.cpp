#include "compiler/inspect/summary.h"

#include "ir/kernel/storage.h"
#include "runtime/runner/text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Unicode.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace gradc {
namespace {

using runner::bytesText;
using runner::Strings;

class Table {
public:
  /// `alignments` has 'l' or 'r' for each column.
  explicit Table(StringRef alignments) : alignments(alignments), widths(alignments.size()) {}

  void add(Strings row) {
    for (auto [cell, width] : llvm::zip(row, widths))
      width = std::max(width, widthOf(cell));
    rows.push_back(std::move(row));
  }

  std::string text() const {
    std::string all;
    for (const Strings &row : rows) {
      std::string line;
      for (auto [cell, width, alignment] : llvm::zip(row, widths, alignments)) {
        std::string gap(width - widthOf(cell), ' ');
        line.append(alignment == 'l' ? cell + gap : gap + cell).append("  ");
      }
      all.append(StringRef(line).rtrim()).append("\n");
    }
    return all;
  }

private:
  static size_t widthOf(StringRef text) {
    int width = llvm::sys::unicode::columnWidthUTF8(text);
    return width < 0 ? text.size() : width;
  }

  StringRef alignments;
  std::vector<size_t> widths;
  std::vector<Strings> rows;
};

std::string countText(double count) { return llvm::formatv("{0:N}", static_cast<int64_t>(std::min(count, 9e18))); }

std::string valuesTable(const Outline &outline) {
  Table table("lllrll");
  auto section = [&](const char *title, const char *kindTitle, ArrayRef<Outline::Item> items) {
    if (items.empty())
      return;
    table.add({});
    bool counts = *kindTitle != '\0';
    table.add({title, kindTitle, "type", counts ? "parameters" : "", "requires_grad", "is_leaf"});
    for (const Outline::Item &item : items)
      table.add({"  " + item.name.str(),
                 !counts               ? ""
                 : item.sameAs.empty() ? item.kind.str()
                                       : "= " + item.sameAs.str(),
                 spell(item.type), counts && item.parameters > 0 ? countText(item.parameters) : "",
                 item.requiresGrad ? "yes" : "no", item.isLeaf ? "yes" : "no"});
  };
  auto users = llvm::filter_to_vector(
      outline.state, [](const Outline::Item &item) { return item.kind != "optimizer" && item.kind != "random"; });
  section("inputs", "", outline.inputs);
  section("state", "role", users);
  if (size_t others = outline.state.size() - users.size())
    table.add({"  and " + std::to_string(others) + " more", "gradc's own"});
  section("nodes", "op", outline.nodes);
  section("outputs", "", outline.outputs);
  return table.text();
}

std::string kernelsTable(const EntryReport &report) {
  Table table("rrrll");
  table.add({"kernel", "FLOPs", "moves", "work", "nodes"});
  for (auto [number, kernel] : llvm::enumerate(report.kernels))
    table.add({std::to_string(number), countText(kernel.runs * kernel.flops), bytesText(kernel.runs * kernel.bytes),
               kernel.work, kernel.label()});
  return table.text();
}

std::string entriesTable(const Report &report) {
  Table table("lrrrr");
  table.add({"entry point", "kernels", "FLOPs", "moves", "arena"});
  for (const EntryReport &one : report.entries)
    table.add({EntryOp(one.entry).getName().str(), countText(one.kernels.size()), countText(one.flops()),
               bytesText(one.bytes()), bytesText(arenaBytesOf(one.entry))});
  return table.text();
}

} // namespace

std::string summaryOf(const Report &report, StringRef entry) {
  const Outline &outline = report.outline;
  std::string text = llvm::formatv("{0}, for {1}: {2} trained parameters, {3} of state", outline.name, report.target,
                                   countText(outline.trainedParameters), bytesText(report.stateBytes));
  for (auto [name, size] : outline.dims)
    text += llvm::formatv("; {0} = {1}", name, size);
  text += "\n" + valuesTable(outline);
  if (!outline.unused.empty())
    text += "\nNo entry point computes " + llvm::join(outline.unused, ", ") + ".\n";
  return text + "\nThe kernels of " + entry.str() + ":\n" + kernelsTable(report.of(entry)) + "\n" +
         entriesTable(report);
}

} // namespace gradc
