#include "compiler/import/json/parse.h"

#include "runtime/formats/file.h"
#include "runtime/formats/json.h"

#include "llvm/ADT/StringSet.h"

#include <istream>

using llvm::StringRef;

namespace gradc {
namespace {

constexpr size_t maxFileBytes = 256 << 20, maxDepth = 64, maxKeys = 20'000, maxTextBytes = 4096;
/// A short value takes far more memory than text, so the limit on bytes is not enough.
constexpr size_t maxValues = 32'000'000, maxContainers = 8'000'000;

/// Text whose reader can be asked where it is.
class Source : public std::streambuf {
public:
  explicit Source(StringRef text) {
    char *begin = const_cast<char *>(text.data());
    setg(begin, begin, begin + text.size());
  }

  std::string place() const {
    StringRef read(eback(), gptr() - eback());
    return llvm::formatv("line {0}, column {1}", read.count('\n') + 1, read.size() - (read.rfind('\n') + 1));
  }
};

/// Finds what the parser would let through or stall on: repeated keys, and all that is past a limit.
class Screen final : public Json::json_sax_t {
public:
  explicit Screen(StringRef text) : text(text), source(text) {}

  void run() {
    std::istream stream(&source);
    Json::sax_parse(stream, static_cast<Json::json_sax_t *>(this));
  }

  bool null() override { return countValue(); }
  bool boolean(bool) override { return countValue(); }
  bool number_integer(int64_t) override { return countValue(); }
  bool number_unsigned(uint64_t) override { return countValue(); }
  bool number_float(double, const std::string &) override { return countValue(); }
  bool binary(Json::binary_t &) override { return countValue(); }

  bool string(std::string &word) override {
    // Messages quote the file's text, and no name needs these.
    if (size_t place = StringRef(word).find_if([](unsigned char c) { return std::iscntrl(c); });
        place != StringRef::npos)
      refuse("a string must not hold control characters, but one follows '{0}'",
             StringRef(word).take_front(place).take_back(20));
    if (word.size() > maxTextBytes)
      refuse("the text '{0}...' is past the limit of {1} bytes", StringRef(word).take_front(20), maxTextBytes);
    return countContainer();
  }

  bool key(std::string &word) override {
    string(word);
    if (!keys.back().insert(word).second)
      refuse("the key '{0}' stands twice in one object", word);
    if (keys.back().size() > maxKeys)
      refuse("an object is past the limit of {0} keys", maxKeys);
    return true;
  }

  bool start_object(size_t) override {
    if (keys.size() == maxDepth)
      refuse("lists and objects nest past the limit of {0} levels", maxDepth);
    keys.emplace_back();
    return countContainer();
  }
  bool end_object() override {
    keys.pop_back();
    return true;
  }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool parse_error(size_t position, const std::string &, const Json::exception &error) override {
    fail("not valid JSON: {0}{1}", formats::reasonOf(error), hint(std::min(position, text.size())));
  }

private:
  template <typename... Args>
  [[noreturn]] void refuse(const char *format, Args... args) const {
    fail("{0}: {1}", source.place(), llvm::formatv(format, args...).str());
  }

  bool countValue() {
    if (++values > maxValues)
      refuse("the file is past the limit of {0} numbers; keep large tensors in a 'weights' file", maxValues);
    return true;
  }

  bool countContainer() {
    if (++containers > maxContainers)
      refuse("the file is past the limit of {0} strings, lists and objects", maxContainers);
    return true;
  }

  /// The habits of other languages that end at `position`.
  StringRef hint(size_t position) const {
    StringRef before = text.take_front(position);
    if (before.ends_with("N") || before.ends_with("I"))
      return R"(; write null for None, and "nan", "inf" and "-inf" as strings)";
    if (before.ends_with("T") || before.ends_with("F"))
      return "; write true and false in lower case";
    if (before.ends_with("/") || before.ends_with("#"))
      return "; JSON has no comments";
    if (before.ends_with("'") || before.ends_with("\xe2"))
      return "; JSON needs straight double quotes";
    if ((before.consume_back("]") || before.consume_back("}")) && before.rtrim().ends_with(","))
      return "; remove the comma before it";
    return "";
  }

  StringRef text;
  Source source;
  size_t values = 0, containers = 0;
  std::vector<llvm::StringSet<>> keys;
};

} // namespace

Json readJson(StringRef path) {
  formats::Bytes file;
  about("", [&] { file = formats::mapFile(path.str()); });
  StringRef text = file.text();
  if (text.size() > maxFileBytes)
    fail("the file is past the limit of {0} MiB; keep large tensors in a 'weights' file", maxFileBytes >> 20);
  if (text.trim().empty())
    fail("the file is empty");
  if (text.contains('\0'))
    fail("the file holds zero bytes, as UTF-16 text and binary files do; save it as UTF-8");
  Screen(text).run();
  return Json::parse(text.begin(), text.end());
}

} // namespace gradc
