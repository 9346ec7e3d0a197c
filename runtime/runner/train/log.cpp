#include "runtime/runner/train/log.h"

#include "runtime/formats/file.h"
#include "runtime/runner/files.h"

#include <charconv>

namespace gradc::runner {
namespace {

/// An epoch can be over in a microsecond, so this allocates nothing.
void appendLine(std::string &text, const Record &record) {
  auto add = [&](const char *key, auto number) {
    char digits[32];
    text.append(key).append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  };
  add(logStart, static_cast<int64_t>(record.epoch));
  add(R"(, "loss": )", record.loss);
  if (std::isfinite(record.validation.loss)) {
    add(R"(, "validation_loss": )", record.validation.loss);
    if (std::isfinite(record.validation.accuracy))
      add(R"(, "validation_accuracy": )", record.validation.accuracy);
    add(R"(, "best_epoch": )", static_cast<int64_t>(record.bestEpoch));
  }
  text += "}\n";
}

} // namespace

Log::Log(std::string path) : path(std::move(path)) { open("ae"); }

void Log::open(const char *mode) {
  FILE *opened = std::fopen(path.c_str(), mode);
  if (!opened)
    formats::failWithErrno(path + ": cannot write");
  file.reset(opened);
  // Each write is of whole lines, and what fails is not tried again from a buffer.
  std::setvbuf(opened, nullptr, _IONBF, 0);
}

void Log::update(const History &history) {
  constexpr size_t chunkBytes = 1 << 16;
  if (!started) {
    open("we");
    started = true;
    written = 0;
  }
  for (std::string text; written < history.size(); text.clear()) {
    while (written < history.size() && text.size() < chunkBytes)
      appendLine(text, history[written++]);
    started = std::fwrite(text.data(), 1, text.size(), file.get()) == text.size();
    if (!started)
      formats::failWithErrno(path + ": cannot write");
  }
}

} // namespace gradc::runner
