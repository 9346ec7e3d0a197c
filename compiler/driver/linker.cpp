#include "compiler/driver/linker.h"

#include "ir/graph/error.h"

#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

extern "C" const char gradc_runner_object[], gradc_runner_object_end[];
extern "C" const char gradc_mpi_source[], gradc_mpi_source_end[], gradc_mpi_header[], gradc_mpi_header_end[];

namespace gradc {

void checkLinkable(const TargetModel &target) {
  if (Triple(target.triple).getArch() != Triple(sys::getProcessTriple()).getArch())
    throw UserError("gradc: error: cannot link for " + target.triple +
                    " on this machine; use --emit static or --emit object, and link with that system's tools");
}

std::string Linker::link(StringRef linker, ArrayRef<std::string> arguments) const {
  ErrorOr<std::string> program = sys::findProgramByName(linker);
  checkSystem(program.getError(), "find '" + linker + "', which does the linking");
  std::string result = folder.path("linked"), model = object();
  SmallVector<StringRef> command{*program, "-o", result, model};
  append_range(command, arguments);
  if (sys::ExecuteAndWait(*program, command) != 0)
    throw UserError(formatv("gradc: error: '{0}' could not link the model", linker));
  return result;
}

std::string Linker::linkWithCc(std::vector<std::string> arguments, StringRef cc) const {
  arguments.insert(arguments.end(), {"-Wl,--as-needed", "-lm", "-lpthread", "-ldl"});
  return link(cc, arguments);
}

std::string Linker::executable(bool withMpi) const {
  std::string runner = folder.write("runner.o", std::string_view(gradc_runner_object, gradc_runner_object_end));
  if (!withMpi)
    return linkWithCc({runner, "-Wl,--discard-all"});
  folder.write("abi.h", std::string_view(gradc_mpi_header, gradc_mpi_header_end));
  return linkWithCc({runner, folder.write("ranks.c", std::string_view(gradc_mpi_source, gradc_mpi_source_end))},
                    "mpicc");
}

std::string Linker::sharedLibrary(StringRef source) const {
  std::vector<std::string> arguments{"-O1", "-fPIC", "-shared", "-Wl,-Bsymbolic,-z,defs"};
  if (!source.empty())
    arguments.push_back(folder.write("interface.c", source));
  return linkWithCc(arguments);
}

std::string Linker::webAssembly() const { return link("wasm-ld-22", {"--no-entry", "--export-all", "--stack-first"}); }

std::string Linker::archive(StringRef memberName) const {
  formats::Bytes bytes = formats::mapFile(object());
  std::string result = folder.path("archive");
  NewArchiveMember member(MemoryBufferRef(bytes.text(), memberName));
  checkSystem(errorToErrorCode(writeArchive(result, member, SymtabWritingMode::NormalSymtab, object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false)),
              "write " + result);
  return result;
}

} // namespace gradc
