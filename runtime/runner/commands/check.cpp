#include "runtime/formats/archive.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/check/cases.h"
#include "runtime/runner/check/gradcheck.h"
#include "runtime/runner/commands/commands.h"
#include "runtime/runner/files.h"
#include "runtime/runner/model.h"

#include <algorithm>
#include <glob.h>
#include <sys/stat.h>

namespace gradc::runner {
namespace {

Strings goldenFilesIn(const std::string &folder) {
  std::string pattern;
  for (char c : folder.ends_with('/') ? folder : folder + '/')
    pattern += c == '/' ? "/" : std::string{'\\', c};
  glob_t found{};
  glob((pattern + '*').c_str(), 0, nullptr, &found);
  Strings paths;
  std::copy_if(found.gl_pathv, found.gl_pathv + found.gl_pathc, std::back_inserter(paths), formats::isArchiveName);
  globfree(&found);
  if (paths.empty())
    throw Error(folder + ": there is no golden file (.safetensors or .npz) in this folder");
  return paths;
}

Strings goldenFiles(const Strings &arguments) {
  Strings paths;
  for (const std::string &argument : arguments) {
    struct stat status{};
    if (stat(argument.c_str(), &status) == 0 && S_ISDIR(status.st_mode))
      std::ranges::copy(goldenFilesIn(argument), std::back_inserter(paths));
    else if (formats::isArchiveName(argument))
      paths.push_back(argument);
    else
      throw Error("'" + argument + "' is no folder, and no .safetensors or .npz file; --record FILE DATA... makes one");
  }
  return paths;
}

} // namespace

void check(const Options &options) {
  if (options.against)
    throw UsageError("--against needs the graph, as in 'gradc check GRAPH --against O0'; to compare two programs, "
                     "--record with one and check with the other");
  guardFiles(options);
  if (options.record) {
    recordCase(*options.record, options);
    return printLine(options.json ? jsonObject({{"recorded", formats::quoteJson(*options.record)}})
                                  : "recorded " + *options.record);
  }
  Verdicts verdicts(program().name, options);
  if (options.gradients)
    checkGradients(options, verdicts);
  else
    for (const std::string &path : goldenFiles(options.data))
      verdicts.judge(path, [&] { return replayCase(path, options); });
  verdicts.conclude();
}

} // namespace gradc::runner
