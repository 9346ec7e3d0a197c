#include "runtime/shell/checkpoint.h"

#include "runtime/shell/formats/file.h"
#include "runtime/shell/state.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <unistd.h>
#include <zlib.h>

namespace gradc::shell {
namespace {

using formats::Archive;

constexpr const char *versionKey = "gradc.checkpoint", *version = "1", *checksumKey = "weights_crc32";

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

/// Calls `visit(key, number)` for each number of `position` as the file has it.
template <typename PositionRef, typename Visit>
void forEachNumber(PositionRef &position, Visit visit) {
  visit("seed", position.seed);
  visit("planned_epochs", position.plannedEpochs);
  visit("epoch", position.epoch);
  visit("step", position.step);
  visit("loss_sum", position.lossSum);
  visit("rows", position.rows);
  visit("batch_size", position.batchSize);
}

Position readPosition(const Archive &archive) {
  Position position{.shuffle = metadataOf(archive, "shuffle") != "false"};
  forEachNumber(position, [&]<typename T>(const std::string &key, T &number) {
    std::string text = metadataOf(archive, key);
    auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (failure != std::errc() || *end != '\0' || (std::is_integral_v<T> && number < 0))
      throw Error(archive.path + ": its '" + key + "' is missing or damaged");
  });
  return position;
}

/// The second file of the checkpoint whose weights are in `model`.
Archive openRest(const std::string &path, const Model &model) {
  std::string checksum = checksumOf(getState(model, Part::weights));
  if (exists(pendingPath(path)) && metadataOf(formats::openArchive(pendingPath(path)), checksumKey) == checksum)
    promotePending(path);
  if (!exists(resumePath(path)))
    throw Error(path + ": there is no " + resumePath(path) +
                " beside it; --weights starts a new run from these weights");
  Archive archive = formats::openArchive(resumePath(path));
  if (std::string found = metadataOf(archive, versionKey); found != version)
    throw Error(archive.path + ": its checkpoint format is version '" + found + "', but this program reads version " +
                version);
  if (metadataOf(archive, checksumKey) != checksum)
    throw Error(archive.path + ": it was saved with other weights than those in " + path +
                "; --weights starts a new run from them");
  return archive;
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
    setState(model, Part::rest, rest);
  }
  if (options.learningRate)
    model.setLearningRate(*options.learningRate);
  return position;
}

void checkSavable(const std::string &path) {
  for (const std::string &file : {path, resumePath(path), pendingPath(path)})
    formats::checkWritable(file);
}

void saveCheckpoint(const std::string &path, const Model &model, const Position &position) {
  std::vector<NamedArray> weights = getState(model, Part::weights);
  formats::Metadata metadata{
      {versionKey, version}, {checksumKey, checksumOf(weights)}, {"shuffle", position.shuffle ? "true" : "false"}};
  forEachNumber(position, [&](const std::string &key, auto number) {
    char text[32];
    metadata[key] = {text, std::to_chars(text, std::end(text), number).ptr};
  });
  formats::writeArchive(pendingPath(path), getState(model, Part::rest), metadata);
  formats::writeArchive(path, weights, {{"format", "pt"}}); // Hugging Face's loaders ask for this key.
  promotePending(path);
}

} // namespace gradc::shell
