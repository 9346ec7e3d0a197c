#include "runtime/formats/npy.h"

#include "runtime/formats/error.h"
#include "runtime/formats/scalar.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace gradc::formats {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortranOrder;
  std::optional<Shape> shape;
};

/// Reads the Python dict literal that describes the array.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      std::string_view key = string();
      expect(":");
      if (key == "descr")
        header.descr = descr();
      else if (key == "fortran_order")
        header.fortranOrder = boolean();
      else if (key == "shape")
        header.shape = tuple();
      else
        malformed();
      accept(",");
    }
    if (!header.descr || !header.fortranOrder || !header.shape)
      malformed();
    return header;
  }

private:
  [[noreturn]] static void malformed() { throw Error("the .npy header is malformed"); }

  void skipSpace() { rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size())); }

  bool accept(std::string_view token) {
    skipSpace();
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      malformed();
  }

  std::string_view string() {
    size_t end = accept("'") ? rest.find('\'') : accept("\"") ? rest.find('"') : std::string_view::npos;
    if (end == std::string_view::npos)
      malformed();
    std::string_view text = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    return text;
  }

  std::string_view descr() {
    if (accept("["))
      throw Error("the array holds records, not numbers; save each field as an array of its own");
    return string();
  }

  bool boolean() {
    if (accept("True"))
      return true;
    expect("False");
    return false;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      auto [end, failure] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
      if (failure != std::errc())
        malformed();
      rest.remove_prefix(end - rest.data());
      accept("L"); // Python 2
      accept(",");
    }
    return shape;
  }

  std::string_view rest;
};

Element elementFor(std::string_view descr) {
  std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  auto info = std::ranges::find(elementTable, code, &ElementInfo::npy);
  if (info != elementTable.end() && !code.empty())
    return info->element;
  std::string kind = code.starts_with('O')                            ? "pickled Python objects"
                     : code.starts_with('U') || code.starts_with('S') ? "text"
                     : code.starts_with('c')                          ? "complex numbers"
                                                                      : "an unsupported type";
  throw Error("the array holds " + kind + " ('" + std::string(descr.substr(0, 20)) +
              "'); save it as floats, integers or bools");
}

Array byteSwapped(const Array &array) {
  int64_t size = infoOf(array.element).size, bytes = array.bytes();
  Buffer buffer = allocate(bytes);
  for (int64_t at = 0; at < bytes; at += size)
    std::reverse_copy(array.data.get() + at, array.data.get() + at + size, buffer.get() + at);
  return {array.element, array.shape, buffer};
}

Array fromColumnMajor(const Array &array) {
  const Shape &shape = array.shape;
  Shape position(shape.size()), strides;
  int64_t size = infoOf(array.element).size, bytes = size;
  for (int64_t extent : shape) {
    strides.push_back(bytes);
    bytes *= extent;
  }
  Buffer buffer = allocate(bytes);
  for (int64_t to = 0, from = 0; to < bytes; to += size) {
    std::memcpy(buffer.get() + to, array.data.get() + from, size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis])
        break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return {array.element, shape, buffer};
}

} // namespace

Array parseNpy(const Bytes &file) {
  if (!file.text().starts_with(magic))
    throw Error(file.text().starts_with("PK")
                    ? "this is a zip archive, not a .npy file; if NumPy wrote it, name it .npz"
                    : "not a .npy file");
  int version = load<uint8_t>(file.slice(magic.size(), 2).data.get(), 0);
  if (version < 1 || version > 3)
    throw Error("unknown .npy version " + std::to_string(version));
  size_t lengthSize = version == 1 ? 2 : 4, start = magic.size() + 2 + lengthSize, length = 0;
  std::memcpy(&length, file.slice(start - lengthSize, lengthSize).data.get(), lengthSize);

  Header header = HeaderParser(file.slice(start, length).text()).parse();
  Element element = elementFor(*header.descr);
  Array array{element, *header.shape, file.slice(start + length, checkedBytes(element, *header.shape)).data};
  if (header.descr->starts_with('>'))
    array = byteSwapped(array);
  return *header.fortranOrder ? fromColumnMajor(array) : array;
}

Array readNpy(const std::string &path) {
  return within(path, [&] { return parseNpy(mapFile(path)); });
}

std::string npyHeader(const Array &array) {
  std::string dict = "{'descr': '<" + std::string(infoOf(array.element).npy) + "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape)
    dict += std::to_string(size) + ", ";
  dict += "), }";
  constexpr size_t prefixSize = magic.size() + 4;
  dict.append(63 - (prefixSize + dict.size()) % 64, ' ') += '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(dict.size()) + static_cast<char>(dict.size() >> 8) + dict;
}

} // namespace gradc::formats
