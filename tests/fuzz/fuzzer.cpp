// libFuzzer's entry points. `--reader=NAME`, which libFuzzer passes over, chooses the target.
#include "tests/fuzz/readers.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <random>
#include <span>
#include <vector>

using gradc::fuzz::Reader;

namespace {

const Reader *reader = nullptr;

/// The numbers, quoted strings and names in `text`.
std::vector<std::string_view> wordsOf(std::string_view text) {
  auto inName = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '%'; };
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 1; start < text.size(); start = end++) {
    if (text[start] == '"')
      end = std::min(text.find('"', end), text.size() - 1) + 1;
    else if (std::isdigit(static_cast<unsigned char>(text[start])))
      end = std::min(text.find_first_not_of("0123456789", end), text.size());
    else if (inName(text[start]))
      end = std::find_if_not(text.begin() + end, text.end(), inName) - text.begin();
    else
      continue;
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

/// A changed byte nearly always breaks the syntax, and then tests nothing behind the parser.
std::string withAnotherWord(std::string_view text, unsigned seed) {
  static const std::vector<std::string_view> extremes = {"0",
                                                         "1",
                                                         "-1",
                                                         "2",
                                                         "-3",
                                                         "33",
                                                         "65536",
                                                         "2147483648",
                                                         "1099511627776",
                                                         "0.5",
                                                         "[]",
                                                         "[0]",
                                                         "null",
                                                         "[1, 1]",
                                                         "1e300",
                                                         "\"nan\"",
                                                         "[-1, 0, 2, 1]",
                                                         "9223372036854775807",
                                                         "true",
                                                         "{}",
                                                         "\"\"",
                                                         "-9223372036854775808"};
  std::vector<std::string_view> words = wordsOf(text);
  if (words.empty())
    return std::string(text);
  std::mt19937 random(seed);
  std::string_view old = words[random() % words.size()];
  bool isNumber = std::isdigit(static_cast<unsigned char>(old[0]));
  const auto &choices = random() % 4 < (isNumber ? 3 : 1) ? extremes : words;
  return std::string(text).replace(old.data() - text.data(), old.size(), choices[random() % choices.size()]);
}

} // namespace

extern "C" {

/// Debian's LLVM is not instrumented, so its allocators must not be poisoned from our side of the headers.
const char *__asan_default_options() { return "allow_user_poisoning=0"; }

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  std::span arguments(*argv, *argc);
  for (const auto &[name, each] : gradc::fuzz::readers())
    if (std::ranges::count(arguments, "--reader=" + name))
      reader = &each;
  if (!reader) {
    std::fputs("--reader=NAME is needed\n", stderr);
    std::exit(2);
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  if (reader->isText && seed % 4 != 0)
    if (std::string text = withAnotherWord({reinterpret_cast<char *>(data), size}, seed); text.size() <= maxSize)
      return std::ranges::copy(text, data).out - data;
  return LLVMFuzzerMutate(data, size, maxSize);
}

/// The input goes into the working folder, where a graph finds its weights.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string path = std::string("input") + reader->extension;
  // Emptying a file that exists would make the file system flush it.
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char *>(data), size);
  reader->read(path);
  return 0;
}
}
