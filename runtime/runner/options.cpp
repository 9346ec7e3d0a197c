#include "runtime/runner/options.h"

#include "runtime/formats/archive.h"
#include "runtime/formats/file.h"

#include <algorithm>
#include <charconv>
#include <getopt.h>
#include <limits>

namespace gradc::runner {
namespace {

constexpr int maxThreads = 1024;

/// Errors in a value are worded to follow the flag's name.
template <typename T>
T number(const std::string &text, T lowest, T highest = std::numeric_limits<T>::max()) {
  T value{};
  auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure == std::errc() && *end == '\0' && value >= lowest && value <= highest)
    return value;
  std::string range = std::is_integral_v<T> ? "a whole number from " : "a finite number from ";
  range += std::to_string(static_cast<int>(lowest));
  range += highest == std::numeric_limits<T>::max() ? " up" : " to " + std::to_string(highest);
  throw UsageError("needs " + range + ", not '" + text + "'");
}

struct Flag {
  const char *name;
  /// Null for a switch.
  const char *valueName;
  const char *help;
  void (*store)(Options &, const std::string &value);
  bool universal = false;
};

template <auto member>
void storeText(Options &options, const std::string &value) {
  if (value.empty())
    throw UsageError("needs a value");
  options.*member = value;
}

template <auto member, bool setting = true>
void storeSwitch(Options &options, const std::string &) {
  options.*member = setting;
}

constexpr Flag flags[] = {
    {"entry", "E", "forward (the default), gradients, apply or train_step", storeText<&Options::entry>},
    {"epochs", "N", "passes over the data, counting those before --resume (default 1)",
     [](Options &options, const std::string &value) { options.epochs = number<int64_t>(value, 0); }},
    {"no-shuffle", nullptr, "take the rows in the data's order", storeSwitch<&Options::shuffle, false>},
    {"lr", "X", "the learning rate, in place of the graph's",
     [](Options &options, const std::string &value) { options.learningRate = number<double>(value, 0); }},
    {"weights", "FILE", "start from these weights (safetensors or .npz)", storeText<&Options::weights>},
    {"resume", "FILE", "continue from what --save wrote", storeText<&Options::resume>},
    {"save", "FILE", "write the weights as safetensors, and FILE.resume beside them", storeText<&Options::save>},
    {"save-every", "SECONDS", "how often --save writes while the run goes on (default 60)",
     [](Options &options, const std::string &value) { options.saveEvery = number<double>(value, 0); }},
    {"validation", "DATA", "score the model on this data after each epoch; repeat it for more DATA",
     [](Options &options, const std::string &value) { options.validation.push_back(value); }},
    {"monitor", "SCORE", "what makes an epoch the best: loss (the default) or accuracy",
     [](Options &options, const std::string &value) {
       if (value != "loss" && value != "accuracy")
         throw UsageError("needs loss or accuracy, not '" + value + "'");
       options.monitorAccuracy = value == "accuracy";
     }},
    {"patience", "N", "stop once N epochs in a row have been no better than the best",
     [](Options &options, const std::string &value) { options.patience = number<int64_t>(value, 1); }},
    {"best", "FILE", "keep the checkpoint of the best epoch", storeText<&Options::best>},
    {"log", "FILE", "write a line of JSON for each epoch", storeText<&Options::log>},
    {"plot", "FILE.svg", "draw the curves", storeText<&Options::plot>},
    {"out", "FILE", "write the outputs to a .safetensors or .npz file", storeText<&Options::out>},
    {"profile", nullptr, "also time each kernel, against this machine's limits", storeSwitch<&Options::profile>},
    {"trace", "FILE", "profile, and write one call as a trace for Chrome or Perfetto", storeText<&Options::trace>},
    {"record", "FILE", "write a golden file (.safetensors or .npz) of the results for DATA",
     storeText<&Options::record>},
    {"update", nullptr, "put today's results in the golden files that fail", storeSwitch<&Options::update>},
    {"gradients", nullptr, "compare the gradients for DATA with finite differences", storeSwitch<&Options::gradients>},
    {"against", "BUILD", "compare with a build that differs by O0, float64, cpu, cuda, a precision or a processor",
     storeText<&Options::against>},
    {"steps", "N", "call the entry point N times, on one batch after another (default 1)",
     [](Options &options, const std::string &value) { options.steps = number<int64_t>(value, 1, maxSteps); }},
    {"rtol", "X", "the relative tolerance for floats, in place of their dtype's",
     [](Options &options, const std::string &value) { options.rtol = number<double>(value, 0); }},
    {"atol", "X", "the absolute tolerance for floats, in place of their dtype's",
     [](Options &options, const std::string &value) { options.atol = number<double>(value, 0); }},
    {"junit", "FILE", "also write the verdicts as JUnit XML", storeText<&Options::junit>},
    {"json", nullptr, "print the result as one JSON object", storeSwitch<&Options::json>, true},
    {"seed", "N", "decides the first weights, random ops and shuffling (default 0)",
     [](Options &options, const std::string &value) { options.seed = number<uint64_t>(value, 0); }, true},
    {"threads", "N", "how many threads to use (default 0: one for each usable processor)",
     [](Options &options, const std::string &value) { options.threads = number<int>(value, 0, maxThreads); }, true},
    {"help", nullptr, "show this text", storeSwitch<&Options::help>, true},
    {"version", nullptr, "show which compiler built this program", storeSwitch<&Options::version>, true},
};

bool takes(const Command &command, const Flag &flag) {
  return flag.universal || std::ranges::count(command.flags, flag.name);
}

void store(const Command &command, const Flag &flag, const char *value, Options &options) {
  std::string spelling = std::string("--") + flag.name;
  if (!takes(command, flag))
    throw UsageError(command.name + (" does not take " + spelling));
  try {
    flag.store(options, value ? value : "");
  } catch (const UsageError &error) {
    throw UsageError(spelling + " " + error.what());
  }
}

[[noreturn]] void refuseFlag(const Command &command, const std::string &spelling) {
  if (spelling == "--check-nan" || (spelling == "--print" && command.name == std::string("run")))
    throw UsageError(spelling + " changes what is compiled; give it to 'gradc " + command.name + " GRAPH'");
  Strings known;
  for (const Flag &flag : flags)
    if (takes(command, flag))
      known.push_back(std::string("--") + flag.name);
  throw UsageError("unknown option '" + spelling + "'" + didYouMean(spelling.substr(0, spelling.find('=')), known));
}

void requireOneCheck(const Options &options) {
  int ways = options.record.has_value() + options.update + options.gradients + options.against.has_value();
  if (ways > 1)
    throw UsageError("--record, --update, --gradients and --against each go alone");
  if (options.data.empty() && (ways == 0 || options.update))
    throw UsageError("check needs a golden file, or a folder of them; --record FILE DATA... makes one");
  if (options.gradients && (options.steps || options.entry.value_or("gradients") != "gradients"))
    throw UsageError("--gradients takes one step of the entry point 'gradients'");
  if (options.record && options.junit)
    throw UsageError("--record gives no verdict for --junit to write");
}

} // namespace

const std::vector<Command> &commands() {
  static const std::vector<Command> all = {
      {"info", "Shows the model's entry points, tensors and state.", nullptr, {}},
      {"run", "Calls an entry point once.", "DATA... ", {"entry", "weights", "resume", "lr", "save", "out"}},
      {"train",
       "Trains on the data, cut into batches along its first axis.",
       "DATA... ",
       {"epochs", "no-shuffle", "lr", "weights", "resume", "save", "save-every", "validation", "monitor", "patience",
        "best", "log", "plot"}},
      {"bench",
       "Times an entry point. Inputs without data are random floats or zero integers.",
       "[DATA...] ",
       {"entry", "weights", "profile", "trace"}},
      {"check",
       "Replays golden files, or folders of them. --record, --gradients and --against take DATA instead.",
       "GOLDEN... ",
       {"entry", "weights", "lr", "record", "update", "gradients", "against", "steps", "rtol", "atol", "junit"}},
  };
  return all;
}

Options parseOptions(const Command &command, int argc, char **argv) {
  // getopt_long returns these codes. Those of the flags start past every letter.
  constexpr int positional = 1, missingValue = ':', firstFlag = 256;
  std::vector<option> table;
  for (const Flag &flag : flags)
    table.push_back({flag.name, flag.valueName ? required_argument : no_argument, nullptr,
                     firstFlag + static_cast<int>(table.size())});
  table.emplace_back();

  Options options;
  for (int at = 1, code; (code = getopt_long(argc, argv, "-:h", table.data(), nullptr)) != -1; at = optind) {
    if (code >= firstFlag)
      store(command, flags[code - firstFlag], optarg, options);
    else if (code == positional)
      options.data.emplace_back(optarg);
    else if (code == 'h')
      options.help = true;
    else if (code == missingValue)
      throw UsageError(argv[at] + std::string(" needs a value"));
    else
      refuseFlag(command, argv[at]);
  }
  options.data.insert(options.data.end(), argv + optind, argv + argc);

  if (!command.data && !options.data.empty())
    throw UsageError(command.name + (" takes no data, but was given '" + options.data[0] + "'"));
  if (options.weights && options.resume)
    throw UsageError("--resume brings its own weights, so it cannot go with --weights");
  if (command.name == std::string_view("check") && !options.help && !options.version)
    requireOneCheck(options);
  if (options.validation.empty() && (options.patience || options.best || options.monitorAccuracy))
    throw UsageError("--patience, --best and --monitor need --validation");
  if (options.saveEvery && !options.save)
    throw UsageError("--save-every needs --save");
  for (const auto &[flag, path] : {std::pair("--out", options.out), {"--record", options.record}})
    if (path && !formats::isArchiveName(*path))
      throw UsageError(format("%s needs the name of a .safetensors or .npz file, not '%s'", flag, path->c_str()));
  if (options.plot && !formats::hasExtension(*options.plot, ".svg"))
    throw UsageError("--plot needs the name of an .svg file, not '" + *options.plot + "'");
  return options;
}

std::string helpFor(const Command &command) {
  std::string text;
  if (command.data)
    text += "DATA is any of:\n"
            "  NAME=FILE.npy         one input from a NumPy file\n"
            "  NAME=JSON             one input written out, as in 'x=[[1, 2], [3, 4]]'; or NAME=FILE.json\n"
            "  FILE                  a .npz or .safetensors file that gives inputs by name\n"
            "  NAME=FILE:KEY         one input from such a file, where it has another name\n\n";
  text += "Options:";
  for (const Flag &flag : flags)
    if (takes(command, flag))
      text +=
          format("\n  --%-20s%s", format("%s %s", flag.name, flag.valueName ? flag.valueName : "").c_str(), flag.help);
  return text;
}

} // namespace gradc::runner
