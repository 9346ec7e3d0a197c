#include "runtime/formats/literal.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/error.h"
#include "runtime/formats/json.h"
#include "runtime/formats/scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace gradc::formats {
namespace {

/// Collects the elements as the parser meets them: as int64 for an integer dtype, so that none is rounded, else as
/// doubles.
class LiteralReader final : public Json::json_sax_t {
public:
  explicit LiteralReader(abi::DType dtype) : dtype(dtype), wantsIntegers(!isFloat(elementOf(dtype))) {}

  Array result() const {
    return words.empty()
               ? Array{elementOf(dtype), shape, allocate(0)}
               : convert(viewOf(wantsIntegers ? Element::int64 : Element::float64, shape, words.data()), dtype);
  }

  bool boolean(bool value) override { return add(Element::int64, int64_t{value}); }
  bool number_integer(int64_t value) override { return add(Element::int64, value); }
  bool number_unsigned(uint64_t value) override { return add(Element::uint64, value); }
  bool number_float(double value, const std::string &text) override {
    // The parser has already rounded a number this large.
    if (wantsIntegers && std::abs(value) >= 0x1p53)
      refuse(text);
    return add(Element::float64, value);
  }
  bool string(std::string &text) override {
    if (text != "nan" && text != "inf" && text != "-inf")
      notANumber(quoteJson(text.substr(0, 40)));
    return add(Element::float64, std::stod(text));
  }
  bool null() override { notANumber("null"); }
  bool start_object(size_t) override { notANumber("an object"); }
  bool key(std::string &) override { return false; }
  bool end_object() override { return false; }
  bool binary(Json::binary_t &) override { return false; }

  bool start_array(size_t) override {
    if (counts.size() == shape.size()) {
      if (!words.empty() || (!shape.empty() && shape.back() == 0))
        ragged();
      if (shape.size() == abi::maxRank)
        throw Error("the lists nest deeper than " + std::to_string(abi::maxRank));
      shape.push_back(unknown);
    }
    countItem();
    counts.push_back(0);
    return true;
  }

  bool end_array() override {
    int64_t &size = shape[counts.size() - 1];
    int64_t count = counts.back();
    counts.pop_back();
    if (size != unknown && size != count)
      throw Error("the lists are ragged: one has " + std::to_string(size) + " items and a later one " +
                  std::to_string(count));
    size = count;
    return true;
  }

  bool parse_error(size_t, const std::string &lastRead, const Json::exception &error) override {
    // Python's json module writes NaN and Infinity.
    bool nonFinite = lastRead.ends_with('N') || lastRead.ends_with('I');
    throw Error("not valid JSON: " + reasonOf(error) +
                (nonFinite ? R"(; write "nan", "inf" and "-inf" as strings)" : ""));
  }

private:
  static constexpr int64_t unknown = -1;

  template <typename T>
  bool add(Element element, T value) {
    if (counts.size() != shape.size())
      ragged();
    countItem();
    if (wantsIntegers)
      checkConvertible(viewOf(element, {}, &value), dtype);
    words.push_back(wantsIntegers ? static_cast<int64_t>(value) : std::bit_cast<int64_t>(static_cast<double>(value)));
    return true;
  }

  void countItem() {
    if (!counts.empty())
      ++counts.back();
  }

  [[noreturn]] void refuse(const std::string &number) const {
    throw Error("the value " + number.substr(0, 40) + " is too large to read exactly as " + abi::nameOf(dtype));
  }
  [[noreturn]] static void ragged() { throw Error("the lists are ragged: they are not all nested equally deep"); }
  [[noreturn]] static void notANumber(const std::string &found) {
    throw Error(R"(expected a number, true, false, "nan", "inf" or "-inf", but found )" + found);
  }

  abi::DType dtype;
  bool wantsIntegers;
  Shape shape;
  /// The items so far in each list that is open.
  std::vector<int64_t> counts;
  std::vector<int64_t> words;
};

template <typename T>
std::string toChars(T value, std::chars_format format) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, format).ptr};
}

/// The double with the fewest digits that a cast turns into `value`.
double shortestFor(float value) {
  std::string text = toChars(value, std::chars_format::scientific);
  double shortest = 0;
  std::from_chars(text.data(), text.data() + text.size(), shortest);
  // Reading a float's digits as a double rounds twice, which very rarely lands on its neighbour.
  return static_cast<float>(shortest) == value ? shortest : value;
}

template <typename T>
std::string spellFloat(T value) {
  if (!std::isfinite(value))
    return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
  double shortest = std::is_same_v<T, float> ? shortestFor(value) : value;
  bool moderate = shortest == 0 || (std::abs(shortest) >= 1e-4 && std::abs(shortest) < 1e16);
  std::string text = toChars(shortest, moderate ? std::chars_format::fixed : std::chars_format::scientific);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void appendLiteral(const Array &array, size_t axis, int64_t &index, std::string &text) {
  if (axis == array.shape.size()) {
    std::string element = spell(array, index++);
    text += element == "nan" || element.ends_with("inf") ? '"' + element + '"' : element;
    return;
  }
  text += '[';
  for (int64_t i = 0; i < array.shape[axis]; ++i) {
    text += i ? ", " : "";
    appendLiteral(array, axis + 1, index, text);
  }
  text += ']';
}

} // namespace

Array parseLiteral(std::string_view json, abi::DType dtype) {
  LiteralReader reader(dtype);
  Json::sax_parse(json.data(), json.data() + json.size(), static_cast<Json::json_sax_t *>(&reader));
  return reader.result();
}

bool spellsShape(const Shape &literal, const Shape &shape) {
  auto zero = std::ranges::find(shape, 0);
  return literal == shape ||
         (zero != shape.end() && (literal == Shape{0} || literal == Shape(shape.begin(), zero + 1)));
}

std::string spell(const Array &array, int64_t index) {
  return withType(array.element, [&]<typename T>() -> std::string {
    auto value = load<T>(array.data.get(), index);
    if constexpr (std::is_same_v<T, bool>)
      return value ? "true" : "false";
    else if constexpr (std::is_integral_v<T>)
      return std::to_string(value);
    else
      return spellFloat(value);
  });
}

std::string toLiteral(const Array &array) {
  std::string text;
  int64_t index = 0;
  appendLiteral(array, 0, index, text);
  return text;
}

std::string quoteJson(const std::string &text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string asUtf8(const std::string &text) { return Json::parse(quoteJson(text)); }

} // namespace gradc::formats
