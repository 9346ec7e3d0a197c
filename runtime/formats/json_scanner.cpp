#include "runtime/formats/json_scanner.h"

namespace gradc::formats {
namespace {

/// That of the reference reader of safetensors.
constexpr int deepestNesting = 127;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
int bytesAfterFirst(uint32_t code) { return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000); }

} // namespace

bool JsonScanner::expect(bool holds) {
  if (!holds)
    broken = true, next = end;
  return holds;
}

char JsonScanner::peek() {
  while (next != end && (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t'))
    ++next;
  return next == end ? '\0' : *next;
}

bool JsonScanner::take(char c) { return peek() == c && takeAdjacent(c); }

bool JsonScanner::takeAdjacent(char c) {
  bool found = next != end && *next == c;
  next += found;
  return found;
}

uint8_t JsonScanner::character() { return expect(next != end && static_cast<uint8_t>(*next) >= ' ') ? *next++ : '\0'; }

const char *JsonScanner::key() {
  const char *name = text();
  expect(take(':'));
  return name;
}

const char *JsonScanner::text() {
  expect(take('"'));
  char *start = next, *out = next;
  for (uint8_t c = character(); c != '"'; c = character()) {
    uint32_t code = c == '\\' ? escaped() : encoded(c);
    bool isSurrogate = code >> 11 == 0xd800 >> 11;
    if (!expect(!broken && !isSurrogate && code <= 0x10ffff))
      return "";
    // UTF-8 is never longer than what it was read from.
    int following = bytesAfterFirst(code);
    *out++ = code == 0 ? 0xff : following == 0 ? code : 0xff80 >> following | code >> 6 * following;
    while (following-- > 0)
      *out++ = 0x80 | (code >> 6 * following & 0x3f);
  }
  *out = '\0';
  return start;
}

uint32_t JsonScanner::encoded(uint8_t first) {
  if (first < 0x80)
    return first;
  int following = (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0);
  uint32_t code = first & 0x7f >> following;
  for (int i = 0; i < following; ++i) {
    uint8_t c = character();
    expect(c >> 6 == 2);
    code = code << 6 | (c & 0x3f);
  }
  expect(following > 0 && following == bytesAfterFirst(code));
  return code;
}

uint32_t JsonScanner::escaped() {
  char c = character();
  for (const char *pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair; pair += 2)
    if (c == pair[0])
      return static_cast<uint8_t>(pair[1]);
  expect(c == 'u');
  uint32_t code = hexadecimal();
  if (code >> 10 != 0xd800 >> 10)
    return code;
  expect(character() == '\\' && character() == 'u');
  uint32_t low = hexadecimal();
  expect(low >> 10 == 0xdc00 >> 10);
  return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
}

uint32_t JsonScanner::hexadecimal() {
  uint32_t value = 0;
  for (int i = 0; i < 4; ++i) {
    char c = character(), lower = c | ' ';
    expect(isDigit(c) || (lower >= 'a' && lower <= 'f'));
    value = 16 * value + (isDigit(c) ? c - '0' : lower - 'a' + 10);
  }
  return value;
}

int64_t JsonScanner::numbers(int64_t *list, int64_t most) {
  int64_t count = 0;
  each('[', ']', [&] {
    int64_t value = 0;
    if (expect(isDigit(peek()) && count < most) && !takeAdjacent('0'))
      while (next != end && isDigit(*next))
        value = expect(value < INT64_MAX / 10) ? 10 * value + (*next++ - '0') : 0;
    if (!broken)
      list[count++] = value;
  });
  return count;
}

bool JsonScanner::takeWord(const char *word) {
  if (!take(*word))
    return false;
  while (*++word)
    expect(takeAdjacent(*word));
  return true;
}

bool JsonScanner::skipDigits() {
  const char *start = next;
  while (next != end && isDigit(*next))
    ++next;
  return next != start;
}

void JsonScanner::skipNumber() {
  takeAdjacent('-');
  expect(takeAdjacent('0') || skipDigits());
  if (takeAdjacent('.'))
    expect(skipDigits());
  if (takeAdjacent('e') || takeAdjacent('E')) {
    if (!takeAdjacent('+'))
      takeAdjacent('-');
    expect(skipDigits());
  }
}

void JsonScanner::skipValue(int depth) {
  char first = peek();
  if (first == '{' || first == '[') {
    expect(depth < deepestNesting);
    each(first, first == '{' ? '}' : ']', [&] {
      if (first == '{')
        key();
      skipValue(depth + 1);
    });
  } else if (first == '"') {
    text();
  } else if (!takeWord("true") && !takeWord("false") && !takeWord("null")) {
    skipNumber();
  }
}

} // namespace gradc::formats
