#include "runtime/runner/text.h"

#include "runtime/formats/file.h"
#include "runtime/formats/literal.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace gradc::runner {

std::string format(const char *pattern, ...) { // NOLINT(modernize-avoid-variadic-functions): it wraps vsnprintf
  va_list measured, written;
  va_start(measured, pattern);
  va_copy(written, measured);
  std::string text(std::vsnprintf(nullptr, 0, pattern, measured), '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, written);
  va_end(written);
  va_end(measured);
  return text;
}

std::string join(const Strings &items, const std::string &separator) {
  std::string text;
  for (const std::string &item : items)
    text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

std::string counted(int64_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string durationText(double seconds) {
  if (seconds >= 60) {
    auto whole = static_cast<long>(std::min(seconds, 1e15));
    return format("%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
  }
  if (seconds < 1e-9)
    return format("%.2f ns", seconds * 1e9);
  for (auto [unit, scale] : {std::pair{"ns", 1e9}, {"us", 1e6}, {"ms", 1e3}})
    if (seconds * scale < 999.5)
      return format("%.3g %s", seconds * scale, unit);
  return format("%.3g s", seconds);
}

std::string bytesText(double bytes) {
  for (const char *unit : {"B", "KiB", "MiB"}) {
    if (bytes < 999.5)
      return format("%.3g %s", bytes, unit);
    bytes /= 1024;
  }
  return format("%.3g GiB", bytes);
}

std::string jsonObject(const Members &members) {
  std::string text = "{";
  for (const auto &[key, value] : members)
    text.append(text.size() == 1 ? "" : ", ").append(formats::quoteJson(key)).append(": ").append(value);
  return text += "}";
}

std::string jsonList(const Strings &items) { return "[" + join(items) + "]"; }

std::string jsonNumber(double value) {
  return formats::toLiteral(formats::viewOf(formats::Element::float64, {}, &value));
}

void printLine(const std::string &text) {
  if (std::puts(text.c_str()) < 0 || std::fflush(stdout) != 0)
    formats::failWithErrno("cannot write to standard output");
}

void report(const std::string &text) { std::fputs(text.c_str(), stderr); }

} // namespace gradc::runner
