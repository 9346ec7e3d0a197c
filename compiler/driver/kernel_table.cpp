#include "compiler/driver/kernel_table.h"

#include "compiler/driver/files.h"
#include "ir/graph/error.h"

#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace gradc {
namespace {

/// What ptxas says as it assembles the kernels.
std::string assemble(StringRef ptxas, const machine::GpuCode &code) {
  TemporaryFolder folder;
  std::string source = folder.write("kernels.ptx", code.ptx), log = folder.path("log");
  int status = sys::ExecuteAndWait(ptxas,
                                   {ptxas, "--verbose", "--gpu-name", "sm_" + std::to_string(code.gpu.architecture),
                                    source, "-o", folder.path("kernels.cubin")},
                                   std::nullopt, {std::nullopt, log, log});
  std::string report = folder.read("log");
  if (status != 0)
    throw UserError("gradc: error: " + ptxas.str() + " could not assemble the kernels:\n" + report);
  return report;
}

/// The number that `pattern` finds first after the mention of `kernel`.
std::string figure(StringRef report, const std::string &kernel, StringRef pattern) {
  SmallVector<StringRef> groups;
  return Regex(pattern).match(report.split("'" + kernel + "'").second, &groups) ? groups[1].str() : "-";
}

} // namespace

std::string kernelTable(const machine::GpuCode &code) {
  ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
  std::string report = ptxas ? assemble(*ptxas, code) : "";
  constexpr const char *row = "{0,10} {1,8} {2,13} {3,10} {4,14}  {5}\n";
  std::string table = formatv(row, "blocks", "threads", "shared bytes", "registers", "spilled bytes", "kernel");
  for (const cuda::Kernel &kernel : code.kernels)
    table += formatv(row, kernel.blocks, cuda::blockThreads, kernel.sharedBytes,
                     figure(report, kernel.name, "Used ([0-9]+) registers"),
                     figure(report, kernel.name, "([0-9]+) bytes spill stores"), kernel.name);
  return ptxas ? table : table + "Registers and spills are shown when ptxas is on the PATH.\n";
}

} // namespace gradc
