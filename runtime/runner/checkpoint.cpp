#include "runtime/runner/checkpoint.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/file.h"
#include "runtime/formats/scalar.h"
#include "runtime/runner/state.h"

#include <algorithm>
#include <charconv>
#include <zlib.h>

namespace gradc::runner {
namespace {

using formats::Archive;
using formats::exists;

constexpr const char *checksumKey = "weights_crc32", *historyName = "history";
constexpr int64_t recordWidth = sizeof(Record) / sizeof(double);

std::string checksumOf(std::vector<NamedArray> weights) {
  std::ranges::sort(weights, {}, &NamedArray::name);
  uLong crc = 0;
  for (const NamedArray &weight : weights)
    crc = crc32_z(crc, reinterpret_cast<const Bytef *>(weight.array.data.get()), weight.array.bytes());
  return format("%08lx", crc);
}

std::string metadataOf(const Archive &archive, const std::string &key) {
  auto found = archive.metadata.find(key);
  return found == archive.metadata.end() ? "" : found->second;
}

/// That of the weights in a file, as the model would hold them.
std::string checksumIn(const std::string &path) {
  Archive archive = formats::openArchive(path);
  std::vector<NamedArray> weights;
  for (const abi::Tensor &tensor : tensorsOf(Part::weights))
    weights.push_back({tensor.name, formats::convert(archive.read(tensor.name), tensor.dtype)});
  return checksumOf(weights);
}

/// The second file of the checkpoint whose weights have this checksum.
Archive openRest(const CheckpointPaths &paths, const std::string &checksum) {
  if (auto pending = formats::archiveAt(paths.pending); pending && metadataOf(*pending, checksumKey) == checksum)
    return *pending;
  if (!exists(paths.rest))
    throw Error(paths.weights + ": there is no " + paths.rest +
                " beside it; --weights starts a new run from these weights");
  Archive archive = formats::openArchive(paths.rest);
  if (archive.metadata.contains(checksumKey) && metadataOf(archive, checksumKey) != checksum)
    throw Error(archive.path + ": it was saved with other weights than those in " + paths.weights +
                "; --weights starts a new run from them");
  return archive;
}

int versionOf(const Archive &archive) {
  std::string found = metadataOf(archive, checkpointKey);
  for (int version = 1; version <= checkpointVersion; ++version)
    if (found == std::to_string(version) && archive.metadata.contains(checksumKey))
      return version;
  throw Error(archive.path + ": its checkpoint format is version '" + found +
              "', but this program reads versions 1 to " + std::to_string(checkpointVersion));
}

std::shared_ptr<History> readHistory(const Archive &archive, int64_t epochs) {
  Array array = archive.read(historyName);
  auto history = std::make_shared<History>();
  bool whole = array.element == formats::Element::float64 && array.shape.size() == 2 && array.shape[1] == recordWidth;
  for (int64_t i = 0; whole && i < array.shape[0]; ++i) {
    double before = history->empty() ? 0 : history->back().epoch;
    Record record = history->emplace_back(formats::load<Record>(array.data.get(), i));
    whole = record.epoch > before && record.epoch <= epochs && std::isfinite(record.loss);
  }
  if (!whole)
    throw Error(archive.path + ": its '" + historyName + "' is damaged");
  return history;
}

Position readPosition(const Archive &archive) {
  Position position{.shuffle = metadataOf(archive, "shuffle") != "false"};
  auto read = [&]<typename T>(const std::string &key, T &number) {
    std::string text = metadataOf(archive, key);
    auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (failure != std::errc() || *end != '\0' || (std::is_integral_v<T> && number < 0))
      throw Error(archive.path + ": its '" + key + "' is missing or damaged");
  };
  position.forEachNumber(read, versionOf(archive));
  if (archive.contains(historyName))
    position.history = readHistory(archive, position.epoch);
  return position;
}

} // namespace

Position restore(Model &model, const Options &options) {
  Position position{.seed = options.seed.value_or(0)};
  if (const auto &weights = options.resume ? options.resume : options.weights)
    setState(model, Part::weights, formats::openArchive(*weights));
  if (options.resume) {
    Archive rest = openRest(CheckpointPaths(*options.resume), checksumOf(getState(model, Part::weights)));
    position = readPosition(rest);
    if (options.seed.value_or(position.seed) != position.seed)
      throw Error(rest.path + ": the run has seed " + std::to_string(position.seed) + ", and --seed cannot change it");
    rest.members.erase(historyName);
    setState(model, Part::rest, rest);
  }
  if (options.learningRate)
    model.setLearningRate(*options.learningRate);
  return position;
}

std::optional<Position> positionIn(const std::string &name) {
  try {
    return readPosition(openRest(CheckpointPaths(name), checksumIn(name)));
  } catch (const Error &) {
    return std::nullopt;
  }
}

bool isPendingCurrent(const CheckpointPaths &paths) {
  try {
    return exists(paths.pending) && openRest(paths, checksumIn(paths.weights)).path == paths.pending;
  } catch (const Error &) {
    return false;
  }
}

Checkpoint::Checkpoint(const Model &model, Position position)
    : weights(getState(model, Part::weights)), rest(getState(model, Part::rest)), position(std::move(position)) {}

void Checkpoint::write(formats::AtomicFile &weightsFile, formats::AtomicFile &restFile) const {
  formats::Metadata metadata{{checkpointKey, std::to_string(checkpointVersion)},
                             {checksumKey, checksumOf(weights)},
                             {"shuffle", position.shuffle ? "true" : "false"}};
  Position(position).forEachNumber([&](const std::string &key, auto number) {
    char text[32];
    metadata[key] = {text, std::to_chars(text, std::end(text), number).ptr};
  });
  std::vector<NamedArray> arrays = rest;
  if (const History *history = position.history.get()) {
    int64_t count = std::ranges::upper_bound(*history, position.epoch, {}, &Record::epoch) - history->begin();
    arrays.push_back({historyName, formats::viewOf(formats::Element::float64, {count, recordWidth}, history->data())});
  }
  formats::writeArchive(restFile, arrays, metadata);
  formats::writeArchive(weightsFile, weights, {{"format", "pt"}}); // Hugging Face's loaders ask for this key.
}

void Checkpoint::putBack(Model &model) const {
  putState(model, Part::weights, weights);
  putState(model, Part::rest, rest);
}

} // namespace gradc::runner
