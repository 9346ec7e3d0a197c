#include "compiler/import/json/field.h"

#include "compiler/import/json/weights.h"
#include "ir/builder/spelling.h"
#include "runtime/formats/error.h"
#include "runtime/formats/json.h"
#include "runtime/formats/literal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using llvm::StringRef;

namespace gradc {
namespace {

std::optional<double> nonFinite(StringRef word) {
  return llvm::StringSwitch<std::optional<double>>(word)
      .Case("nan", NAN)
      .Case("inf", INFINITY)
      .Case("-inf", -INFINITY)
      .Default(std::nullopt);
}

std::optional<int64_t> dimCalled(StringRef word) {
  for (const auto &[name, size] : Graph::current().dims())
    if (name == word)
      return size;
  return std::nullopt;
}

/// The widest of bool, int64 and float64 that the numbers in `json` are.
DType inferredType(const Json &json) {
  if (!json.is_array())
    return json.is_boolean() ? DType::boolean : json.is_number_integer() ? DType::int64 : DType::float64;
  DType widest = json.empty() ? DType::float64 : DType::boolean;
  for (const Json &item : json)
    widest = std::min(widest, inferredType(item));
  return widest;
}

} // namespace

std::vector<std::string> dtypeNames() {
  std::vector<std::string> names;
  for (int64_t dtype = 0; dtype <= static_cast<int64_t>(DType::boolean); ++dtype)
    names.emplace_back(abi::nameOf(static_cast<DType>(dtype)));
  return names;
}

void about(const llvm::Twine &subject, llvm::function_ref<void()> body) {
  std::string start = errorMessage(Scope::current().location, "");
  std::string lead = subject.str().empty() ? "" : subject.str() + ": ";
  try {
    body();
  } catch (const formats::Error &error) {
    throw UserError(start + lead + error.what());
  } catch (const UserError &error) {
    StringRef cause = error.what();
    if (!cause.consume_front(start))
      throw;
    throw UserError(start + lead + cause.str());
  }
}

Field::operator bool() const { return json && !json->is_null(); }
bool Field::isList() const { return json && json->is_array(); }
bool Field::isObject() const { return json && json->is_object(); }
bool Field::isText() const { return json && json->is_string(); }
bool Field::isInteger() const { return isText() ? dimCalled(text()).has_value() : json && json->is_number_integer(); }

void Field::reject(StringRef expected) const {
  if (!json)
    fail("{0} is missing; it must be {1}", label, expected);
  constexpr size_t mostToShow = 60;
  std::string shown = json->dump(-1, ' ', /*ensure_ascii=*/true);
  fail("{0} must be {1}, but is {2}{3}", label, expected, shown.substr(0, mostToShow),
       shown.size() > mostToShow ? "..." : "");
}

bool Field::flag() const {
  if (!json || !json->is_boolean())
    reject("true or false");
  return *json;
}

int64_t Field::integer() const {
  if (isText() && !isInteger()) {
    auto names = llvm::to_vector(llvm::make_first_range(Graph::current().dims()));
    fail("{0} must be an integer or a dim, and there is no dim '{1}'{2}", label, text(), suggestion(text(), names));
  }
  if (!isInteger())
    reject("an integer");
  if (json->is_number_unsigned() && json->get<uint64_t>() > INT64_MAX)
    reject("below 2^63");
  return isText() ? *dimCalled(text()) : json->get<int64_t>();
}

double Field::number() const {
  if (isText() && nonFinite(text()))
    return *nonFinite(text());
  if (isText() && isInteger())
    return integer();
  if (!json || !json->is_number())
    reject("a number");
  return *json;
}

StringRef Field::text() const {
  if (!isText())
    reject("a string");
  return json->get_ref<const std::string &>();
}

DType Field::dtype() const {
  StringRef name = text();
  name.consume_front("torch.");
  name = llvm::StringSwitch<StringRef>(name)
             .Case("float", "float32")
             .Case("double", "float64")
             .Case("half", "float16")
             .Case("short", "int16")
             .Case("int", "int32")
             .Case("long", "int64")
             .Default(name);
  return static_cast<DType>(Field(Json(name.str()), label).choice(dtypeNames()));
}

size_t Field::choice(llvm::ArrayRef<std::string> words) const {
  std::string word = text().str();
  std::ranges::replace(word, '-', '_');
  const auto *found = llvm::find(words, word);
  if (found == words.end())
    fail("{0} cannot be '{1}'{2}", label, text(), suggestion(word, words));
  return found - words.begin();
}

Tensor Field::tensor() const {
  if (isText() && (Graph::current().find(text()) || !(nonFinite(text()) || isInteger())))
    return Graph::current().value(text());
  if (isInteger())
    return integer();
  if (json && json->is_boolean())
    return flag();
  if (!isText() && !(json && json->is_number()))
    reject("the name of a value, or a number");
  return number();
}

Tensor Field::literal(std::optional<DType> dtype) const {
  Tensor constant;
  about(label, [&] {
    DType type = dtype.value_or(inferredType(*json));
    constant = constantOf(formats::parseLiteral(json->dump(), type), type);
  });
  return constant;
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!*this)
    return items;
  if (!isList())
    reject("a list");
  if (json->size() > maxNodes)
    fail("{0} has {1} items, and the limit is {2}", label, json->size(), maxNodes);
  for (const Json &item : *json)
    items.emplace_back(item, llvm::formatv("{0}[{1}]", label, items.size()));
  return items;
}

std::vector<Field> Field::oneOrMore() const { return *this && !isList() ? std::vector{*this} : items(); }

std::vector<std::pair<StringRef, Field>> Field::members() const {
  std::vector<std::pair<StringRef, Field>> members;
  if (!*this)
    return members;
  if (!isObject())
    reject("an object");
  for (const auto &[key, value] : json->get_ref<const Json::object_t &>())
    members.emplace_back(key, Field(value, "'" + key + "'"));
  return members;
}

Field Field::operator[](StringRef key) const {
  if (!isObject())
    reject("an object");
  Field member;
  member.label = "'" + key.str() + "'";
  if (auto found = json->find(key.str()); found != json->end())
    member.json = &*found;
  return member;
}

void Field::allowKeys(llvm::ArrayRef<std::string> keys) const {
  if (!isObject())
    reject("an object");
  for (const auto &[key, value] : members())
    if (!llvm::is_contained(keys, key))
      fail("there is no key '{0}'{1}", key, suggestion(key, keys));
}

} // namespace gradc
