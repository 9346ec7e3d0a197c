#include "runtime/runner/check/golden.h"

#include "runtime/formats/error.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace gradc::runner {
namespace {

using formats::Error;

constexpr const char *versionKey = "gradc.golden", *version = "1";

/// The last prefix takes whatever is left.
constexpr std::pair<std::string_view, Arrays Golden::*> parts[] = {
    {"before/", &Golden::before}, {afterPrefix, &Golden::after}, {"slack/", &Golden::slack}, {"", &Golden::tensors}};

/// Calls `visit(key, member)` for each number that a file keeps.
template <typename Visit>
void forEachNumber(Visit visit) {
  visit("steps", &Options::steps);
  visit("seed", &Options::seed);
  visit("lr", &Options::learningRate);
  visit("rtol", &Options::rtol);
  visit("atol", &Options::atol);
}

void readSettings(const formats::Archive &archive, Golden &golden) {
  auto text = [&](const std::string &key) {
    return archive.metadata.contains(key) ? std::optional(archive.metadata.at(key)) : std::nullopt;
  };
  if (!text(versionKey))
    return;
  if (text(versionKey) != version)
    throw Error("its golden format is version '" + *text(versionKey) + "', but this program reads version " + version);
  golden.source = text("source").value_or("");
  golden.settings.entry = text("entry");
  forEachNumber([&]<typename T>(const std::string &key, std::optional<T> Options::*member) {
    std::optional<std::string> digits = text(key);
    if (!digits)
      return;
    T &number = (golden.settings.*member).emplace();
    auto [end, failure] = std::from_chars(digits->data(), digits->data() + digits->size(), number);
    if (failure != std::errc() || *end != '\0' || !std::isfinite(number) || number < 0)
      throw Error("its '" + key + "' is damaged");
  });
  if (int64_t steps = golden.settings.steps.value_or(1); steps < 1 || steps > maxSteps)
    throw Error("its 'steps' must be from 1 to " + std::to_string(maxSteps));
  if (!std::ranges::count(Strings{"forward", "gradients", "apply", "train_step"}, text("entry").value_or("forward")))
    throw Error("its 'entry' is no entry point");
}

} // namespace

Golden readGolden(const std::string &path) {
  formats::Archive archive = formats::openArchive(path);
  Golden golden;
  formats::within(path, [&] { readSettings(archive, golden); });
  for (const std::string &name : archive.names()) {
    auto [prefix, part] = *std::ranges::find_if(parts, [&](const auto &each) { return name.starts_with(each.first); });
    (golden.*part)[name.substr(prefix.size())] = archive.read(name);
  }
  return golden;
}

void writeGolden(const std::string &path, const Golden &golden) {
  formats::Metadata metadata{{versionKey, version}, {"source", *golden.source}, {"entry", *golden.settings.entry}};
  forEachNumber([&](const std::string &key, auto member) {
    char text[32];
    if (const auto &number = golden.settings.*member)
      metadata[key] = {text, std::to_chars(text, std::end(text), *number).ptr};
  });
  std::vector<formats::NamedArray> arrays;
  for (auto [prefix, part] : parts)
    for (const auto &[name, array] : golden.*part)
      arrays.push_back({std::string(prefix) + name, array});
  formats::writeArchive(path, arrays, metadata);
}

Options withSettings(Options options, const Golden &golden) {
  auto fill = [&](const char *, auto member) {
    if (!(options.*member))
      options.*member = golden.settings.*member;
  };
  fill("entry", &Options::entry);
  forEachNumber(fill);
  return options;
}

formats::Array atStep(const formats::Array &stacked, int64_t step) {
  formats::Array part{stacked.element, {stacked.shape.begin() + 1, stacked.shape.end()}};
  part.data = {stacked.data, stacked.data.get() + step * part.bytes()};
  return part;
}

} // namespace gradc::runner
