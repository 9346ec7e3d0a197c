// The `main` of every compiled executable: picks the command, and turns errors into exit statuses.
#include "runtime/abi/abi.h"
#include "runtime/runner/commands/commands.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <tuple>
#include <unistd.h>

namespace gradc::runner {
namespace {

enum ExitStatus { done, badInput, wrongCall };

const std::map<std::string, void (*)(const Options &)> actions = {
    {"info", info}, {"run", run}, {"train", train}, {"bench", bench}, {"check", check}};

std::string overview() {
  const char *name = gradc_describe()->name;
  std::string text = format("usage: %s COMMAND [DATA...] [OPTION...]\n\nA model compiled by gradc. Commands:\n", name);
  for (const Command &command : commands())
    text += format("  %-8s%s\n", command.name, command.summary);
  return text +
         format("\n'%s COMMAND --help' lists a command's options, and '%s --version' names the compiler.", name, name);
}

std::string usage(const Command &command) {
  return format("usage: %s %s %s[OPTION...]\n\n%s\n\n", gradc_describe()->name, command.name,
                command.data ? command.data : "", command.summary) +
         helpFor(command);
}

std::string version() {
  const abi::Program &program = *gradc_describe();
  return format("%s (%s, for %s)", program.name, program.compiler, program.target);
}

const Command &commandNamed(const std::string &name) {
  Strings names;
  for (const Command &command : commands()) {
    if (command.name == name)
      return command;
    names.emplace_back(command.name);
  }
  throw UsageError("unknown command '" + name + "' (the commands are " + join(names) + ")" + didYouMean(name, names));
}

void dispatch(int argc, char **argv) {
  if (argc < 2)
    throw UsageError("a command is needed\n" + overview());
  std::string first = argv[1];
  if (first == "--help" || first == "-h" || first == "help")
    return printLine(overview());
  if (first == "--version")
    return printLine(version());
  const Command &command = commandNamed(first);
  Options options = parseOptions(command, argc - 1, argv + 1);
  if (options.help || options.version)
    return printLine(options.help ? usage(command) : version());
  actions.at(command.name)(options);
}

[[noreturn]] void failInHandler(std::initializer_list<const char *> texts) {
  for (const char *text : texts)
    std::ignore = write(STDERR_FILENO, text, std::strlen(text));
  _exit(badInput);
}

void onMappedFileLost(int) {
  failInHandler({gradc_describe()->name, ": error: a file shrank or became unreadable while it was in use\n"});
}

int fail(ExitStatus status, const char *message) {
  report(format("%s: error: %s\n", gradc_describe()->name, message));
  return status;
}

} // namespace
} // namespace gradc::runner

int main(int argc, char **argv) {
  using namespace gradc::runner;
  // A closed pipe or a limit on file size then fails the write, and is reported like a full disk.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, onMappedFileLost);
  try {
    dispatch(argc, argv);
    return done;
  } catch (const UsageError &error) {
    return fail(wrongCall, error.what());
  } catch (const std::bad_alloc &) {
    return fail(badInput, "out of memory");
  } catch (const std::exception &error) {
    return fail(badInput, error.what());
  }
}
