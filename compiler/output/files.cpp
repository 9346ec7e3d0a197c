#include "compiler/output/files.h"

#include "ir/error.h"
#include "runtime/shell/formats/error.h"

#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

extern "C" const char gradc_shell_object[], gradc_shell_object_end[];
extern "C" const char gradc_mpi_source[], gradc_mpi_source_end[], gradc_mpi_header[], gradc_mpi_header_end[];

namespace gradc {
namespace {

void check(std::error_code error, const Twine &action) {
  if (error)
    throw UserError(("gradc: error: cannot " + action + ": " + error.message()).str());
}

struct Input {
  StringRef name, contents;
};

std::string link(StringRef linker, ArrayRef<Input> inputs, ArrayRef<StringRef> flags) {
  ErrorOr<std::string> program = sys::findProgramByName(linker);
  check(program.getError(), "find '" + linker + "', which does the linking");
  TemporaryFolder folder;
  std::vector<std::string> command{*program, "-o", folder.path("linked")};
  for (const Input &input : inputs)
    command.push_back(folder.write(input.name, input.contents));
  append_range(command, map_range(flags, [](StringRef flag) { return flag.str(); }));
  if (sys::ExecuteAndWait(*program, SmallVector<StringRef>(command.begin(), command.end())) != 0)
    throw UserError(formatv("gradc: error: '{0}' could not link the model", linker));
  return folder.read("linked");
}

std::string linkWithCc(ArrayRef<Input> inputs, SmallVector<StringRef> flags, StringRef cc = "cc") {
  flags.append({"-Wl,--as-needed", "-lm", "-lpthread", "-ldl"});
  return link(cc, inputs, flags);
}

} // namespace

TemporaryFolder::TemporaryFolder() {
  check(sys::fs::createUniqueDirectory("gradc", folder), "create a temporary folder");
}

TemporaryFolder::~TemporaryFolder() { std::ignore = sys::fs::remove_directories(folder); }

std::string TemporaryFolder::write(const Twine &name, StringRef contents) const {
  std::error_code error;
  raw_fd_ostream file(path(name), error);
  check(error, "write " + path(name));
  file << contents;
  file.close();
  error = file.error();
  file.clear_error();
  check(error, "write " + path(name));
  return path(name);
}

std::string TemporaryFolder::read(const Twine &name) const {
  auto contents = MemoryBuffer::getFile(path(name));
  check(contents.getError(), "read " + path(name));
  return (*contents)->getBuffer().str();
}

OutputFile::OutputFile(std::string path, bool executable) : path(std::move(path)) {
  attempt([&] { file.emplace(this->path, executable); });
  sys::RemoveFileOnSignal(file->temporaryPath());
}

void OutputFile::write(StringRef contents) {
  write([&](formats::AtomicFile &out) { out.write(contents.data(), contents.size()); });
}

void OutputFile::write(function_ref<void(formats::AtomicFile &)> fill) {
  attempt([&] {
    fill(*file);
    file->commit();
  });
}

void OutputFile::attempt(function_ref<void()> action) {
  try {
    action();
  } catch (const formats::Error &error) {
    throw UserError(path + ": error: " + error.what());
  }
}

std::string outputOf(ArrayRef<StringRef> command) {
  TemporaryFolder folder;
  std::string output = folder.path("output"), errors = folder.path("errors");
  if (sys::ExecuteAndWait(command[0], command, std::nullopt, {std::nullopt, output, errors}) != 0)
    throw UserError(folder.read("errors") + "gradc: error: " + command[0].str() + " failed");
  return folder.read("output");
}

void checkLinkable(const Target &target) {
  if (Triple(target.triple).getArch() != Triple(sys::getProcessTriple()).getArch())
    throw UserError("gradc: error: cannot link for " + target.triple +
                    " on this machine; use --emit static or --emit object, and link with that system's tools");
}

std::string linkExecutable(StringRef object, bool withMpi) {
  Input inputs[] = {{"model.o", object}, {"shell.o", std::string_view(gradc_shell_object, gradc_shell_object_end)}};
  if (!withMpi)
    return linkWithCc(inputs, {"-Wl,--discard-all"});
  TemporaryFolder folder;
  folder.write("abi.h", std::string_view(gradc_mpi_header, gradc_mpi_header_end));
  return linkWithCc(inputs, {folder.write("ranks.c", std::string_view(gradc_mpi_source, gradc_mpi_source_end))},
                    "mpicc");
}

std::string linkSharedLibrary(StringRef object, StringRef source) {
  SmallVector<Input> inputs{{"model.o", object}};
  if (!source.empty())
    inputs.push_back({"interface.c", source});
  return linkWithCc(inputs, {"-O1", "-fPIC", "-shared", "-Wl,-Bsymbolic,-z,defs"});
}

std::string linkWebAssembly(StringRef object) {
  return link("wasm-ld-22", Input{"model.o", object}, {"--no-entry", "--export-all", "--stack-first"});
}

std::string archive(StringRef memberName, StringRef object) {
  NewArchiveMember member(MemoryBufferRef(object, memberName));
  return cantFail(writeArchiveToBuffer(member, SymtabWritingMode::NormalSymtab, object::Archive::K_GNU,
                                       /*Deterministic=*/true, /*Thin=*/false))
      ->getBuffer()
      .str();
}

} // namespace gradc
