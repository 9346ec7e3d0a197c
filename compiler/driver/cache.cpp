#include "compiler/driver/cache.h"

#include "ir/graph/error.h"
#include "ir/graph/mapped_elements.h"
#include "runtime/formats/error.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace gradc {
namespace {

formats::Bytes mapOrEmpty(const std::string &path) try {
  return formats::mapFile(path);
} catch (const formats::Error &) {
  return {};
}

/// The graph's bytecode covers all that was read: its weights, its dims, and the names that messages cite.
std::string keyOf(mlir::ModuleOp graph, const CompileOptions &options, const std::string &source) {
  std::string bytes;
  raw_string_ostream key(bytes);
  sys::fs::file_status compiler;
  if (std::error_code error = sys::fs::status("/proc/self/exe", compiler))
    throw UserError("gradc: error: cannot find its own file: " + error.message());
  key << formatv("{0} {1}\n", compiler.getSize(), compiler.getLastModificationTime().time_since_epoch().count());
  key << formatv("{0} {1} {2} {3} {4}\n", options.optimize, options.distributed, static_cast<int>(options.rankLoss),
                 options.checksNan, options.probed);
  for (const TargetModel &target : concat<const TargetModel>(ArrayRef(options.target), options.fallbacks))
    key << formatv("{0} {1} {2} {3}\n", target.triple, target.cpu, target.features, target.multipliesInBf16);
  // Only the file tells a dim from a number that equals it, and so whether `forward` takes other sizes.
  if (!graph.getOps<DimOp>().empty())
    key << hashOfMapped(mapOrEmpty(source).text()) << '\n';
  if (options.gpu)
    key << formatv("sm_{0} {1}\n", options.gpu->architecture, static_cast<int>(options.gpu->precision));
  // The name of a resource is the hash of its contents.
  mlir::BytecodeWriterConfig config;
  config.setElideResourceDataFlag();
  if (mlir::failed(mlir::writeBytecodeToFile(graph, key, config)))
    throw std::logic_error("the graph has no bytecode");
  return toHex(BLAKE3::hash<16>(arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
}

SmallString<128> cacheFolder() {
  SmallString<128> folder;
  if (!sys::path::cache_directory(folder))
    throw UserError("gradc: error: there is no folder to keep compiled models in; set XDG_CACHE_HOME");
  sys::path::append(folder, "gradc");
  if (std::error_code error = sys::fs::create_directories(folder, /*IgnoreExisting=*/true, sys::fs::owner_all))
    throw UserError(
        formatv("{0}: error: cannot create it: {1}; set XDG_CACHE_HOME to another folder", folder, error.message()));
  return folder;
}

/// An entry ends in this, which a loader ignores. It shows a file that is cut short, changed, or another entry's.
std::string sealOf(StringRef program, StringRef key) { return key.str() + hashOfMapped(program); }

bool isSound(const std::string &path, StringRef key) {
  formats::Bytes file = mapOrEmpty(path);
  if (!sys::fs::can_execute(path))
    return false;
  StringRef contents = file.text(), seal = contents.take_back(sealOf("", key).size());
  return seal == sealOf(contents.drop_back(seal.size()), key);
}

} // namespace

std::string compileCached(mlir::ModuleOp graph, Emit emit, const CompileOptions &options, const std::string &source) {
  SmallString<128> folder = cacheFolder();
  std::string key = keyOf(graph, options, source);
  // Pruning touches only files with this prefix.
  std::string path = (folder + "/llvmcache-" + key + (emit == Emit::exe ? "" : ".so")).str();
  if (isSound(path, key))
    return path;
  CachePruningPolicy policy;
  policy.MaxSizeBytes = int64_t{2} << 30;
  pruneCache(folder, policy);
  // A sound entry that another process has written meanwhile may be about to start, so it must not vanish.
  if (sys::fs::file_status found;
      !sys::fs::status(path, found, /*follow=*/false) && !(sys::fs::is_regular_file(found) && sys::fs::can_write(path)))
    std::ignore = sys::fs::remove(path);
  formats::FileGuard guard;
  OutputFile entry(guard, "the cache", path, formats::FileKind::startingWith("", ""), /*executable=*/true);
  TemporaryFolder work;
  compile(graph, emit, work.path("program"), options);
  entry.copy(work.path("program"), sealOf(mapOrEmpty(work.path("program")).text(), key));
  return path;
}

} // namespace gradc
