#include "runtime/shell/checkpoint.h"

#include "runtime/shell/formats/convert.h"
#include "runtime/shell/formats/file.h"
#include "runtime/shell/formats/scalar.h"
#include "runtime/shell/state.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <unistd.h>
#include <zlib.h>

namespace gradc::shell {
namespace {

using formats::Archive;

constexpr const char *versionKey = "gradc.checkpoint", *checksumKey = "weights_crc32", *historyName = "history";
constexpr int64_t recordWidth = sizeof(Record) / sizeof(double);

std::string resumePath(const std::string &path) { return path + ".resume"; }
/// Two files cannot be replaced at once. So the new FILE.resume waits under this name while FILE is replaced, and at
/// every moment one of the two belongs to FILE.
std::string pendingPath(const std::string &path) { return resumePath(path) + ".new"; }

bool exists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

void promotePending(const std::string &path) {
  if (std::rename(pendingPath(path).c_str(), resumePath(path).c_str()) != 0)
    formats::failWithErrno(resumePath(path) + ": cannot write");
}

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

/// As the model would hold them.
std::vector<NamedArray> weightsIn(const Archive &archive) {
  std::vector<NamedArray> weights;
  for (const abi::Tensor &tensor : tensorsOf(Part::weights))
    weights.push_back({tensor.name, formats::convert(archive.read(tensor.name), tensor.dtype)});
  return weights;
}

int64_t bytesOf(Part part) {
  int64_t bytes = 0;
  for (const abi::Tensor &tensor : tensorsOf(part))
    bytes += tensor.bytes();
  return bytes;
}

bool pendingHas(const std::string &path, const std::string &checksum) {
  return exists(pendingPath(path)) && metadataOf(formats::openArchive(pendingPath(path)), checksumKey) == checksum;
}

/// Completes or takes back a save that was cut short, before the next takes the pending name.
void settle(const std::string &path) {
  if (!exists(pendingPath(path)))
    return;
  bool replaced = false;
  try {
    replaced = pendingHas(path, checksumOf(weightsIn(formats::openArchive(path))));
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): there is no checkpoint of this model to complete
  }
  if (replaced)
    promotePending(path);
  else
    unlink(pendingPath(path).c_str());
}

/// The second file of the checkpoint whose weights are in `model`.
Archive openRest(const std::string &path, const Model &model) {
  std::string checksum = checksumOf(getState(model, Part::weights));
  if (pendingHas(path, checksum))
    return formats::openArchive(pendingPath(path));
  if (!exists(resumePath(path)))
    throw Error(path + ": there is no " + resumePath(path) +
                " beside it; --weights starts a new run from these weights");
  Archive archive = formats::openArchive(resumePath(path));
  if (archive.metadata.contains(checksumKey) && metadataOf(archive, checksumKey) != checksum)
    throw Error(archive.path + ": it was saved with other weights than those in " + path +
                "; --weights starts a new run from them");
  return archive;
}

int versionOf(const Archive &archive) {
  std::string found = metadataOf(archive, versionKey);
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
    Archive rest = openRest(*options.resume, model);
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

Strings checkpointFiles(const std::string &path) { return {path, resumePath(path), pendingPath(path)}; }

void checkSavable(const std::string &path) {
  for (const std::string &file : checkpointFiles(path)) {
    formats::removeAbandoned(file);
    formats::checkWritable(file);
  }
  formats::within(path, [&] {
    formats::AtomicFile weights(path), rest(pendingPath(path));
    weights.reserve(bytesOf(Part::weights));
    rest.reserve(bytesOf(Part::rest));
  });
}

Checkpoint::Checkpoint(const Model &model, Position position)
    : weights(getState(model, Part::weights)), rest(getState(model, Part::rest)), position(std::move(position)) {}

void Checkpoint::save(const std::string &path) const {
  formats::Metadata metadata{{versionKey, std::to_string(checkpointVersion)},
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

  settle(path);
  formats::writeArchive(pendingPath(path), arrays, metadata);
  formats::copyPermissions(resumePath(path), pendingPath(path));
  try {
    formats::syncFolderOf(path);
    formats::writeArchive(path, weights, {{"format", "pt"}}); // Hugging Face's loaders ask for this key.
  } catch (const Error &) {
    unlink(pendingPath(path).c_str());
    throw;
  }
  formats::syncFolderOf(path);
  promotePending(path);
}

void Checkpoint::putBack(Model &model) const {
  putState(model, Part::weights, weights);
  putState(model, Part::rest, rest);
}

} // namespace gradc::shell
