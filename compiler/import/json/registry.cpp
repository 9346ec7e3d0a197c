#include "compiler/import/json/registry.h"

#include "compiler/import/json/graph_file.h"
#include "ir/builder/spelling.h"
#include "ir/graph/primitives.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace gradc {
namespace {

/// Keywords that tell PyTorch where and how to compute, and never what.
constexpr StringRef ignoredKeywords[] = {"device",        "layout",  "memory_format", "pin_memory", "non_blocking",
                                         "requires_grad", "foreach", "fused",         "capturable"};

/// Keywords for Python's objects, which a graph file can only give as None.
constexpr StringRef objectKeywords[] = {"out", "generator", "distance_function"};

llvm::ArrayRef<const Signature *> overloadsOf(const Family &family, StringRef name) {
  static const auto index = [] {
    llvm::StringMap<std::vector<const Signature *>> byName;
    for (const Signature &signature : signatures())
      byName[signature.name].push_back(&signature);
    return byName;
  }();
  auto found = index.find((family.prefix + name).str());
  if (found == index.end() || family.nameOf(*found->second.front()).empty())
    return {};
  return found->second;
}

/// Whether the list may be spread over the remaining positional arguments, as in `view(x, 2, 3)`.
bool spreads(llvm::ArrayRef<Parameter> rest) {
  if (rest[0].type == "Tensors")
    return rest.size() == 1 || rest[0].name == "operands";
  return rest[0].type == "ints" && llvm::is_contained({"size", "sizes", "shape", "dims", "repeats"}, rest[0].name) &&
         llvm::none_of(rest.drop_front(), [](const Parameter &later) {
           return later.fallback.empty() || later.type.starts_with("int") || later.type.starts_with("float");
         });
}

void writeInPlace(Tensor target, Results &results) {
  if (!target || target.isNumber() || results.tensors.size() != 1)
    fail("an op in place needs a tensor as its first argument, and one result");
  Tensor &result = results.tensors[0];
  auto kind = [](DType dtype) { return isFloat(dtype) ? 2 : dtype != DType::boolean; };
  if (result.dtype() != target.dtype() && kind(result.dtype()) <= kind(target.dtype()))
    result = prim::cast(result, target.dtype());
  Graph::current().overwrite(target, result);
}

} // namespace

std::string Signature::str() const {
  auto shown = llvm::map_range(parameters, [](const Parameter &p) {
    return (p.name + ": " + p.type + (p.fallback.empty() ? "" : " = ") + p.fallback).str();
  });
  return name.str() + "(" + llvm::join(shown, ", ") + ")" + (result == "Tensors" ? " -> Tensors" : "");
}

StringRef Family::nameOf(const Signature &signature) const {
  for (const Family &family : {schedules, optimizers, inits, ops})
    if (signature.name.starts_with(family.prefix))
      return family.prefix == prefix ? signature.name.drop_front(prefix.size()) : "";
  return "";
}

std::vector<std::string> Family::names() const {
  std::vector<std::string> names;
  for (const Signature &signature : signatures())
    if (StringRef name = nameOf(signature); !name.empty())
      names.push_back(name.str());
  llvm::sort(names);
  names.erase(llvm::unique(names), names.end());
  return names;
}

void Call::match() {
  llvm::ArrayRef<Parameter> parameters = signature.parameters;
  matched.resize(parameters.size());
  auto put = [&](size_t index, Field field) {
    field.label = parameters[index].name;
    matched[index].push_back(std::move(field));
  };

  size_t index = arguments.subject ? 1 : 0;
  for (const Field &field : arguments.positional) {
    if (index == parameters.size())
      fail("{0} arguments are too many for {1}", arguments.positional.size(), signature.str());
    put(index, field);
    if (!spreads(parameters.drop_front(index)) || !field || field.isList())
      ++index;
  }
  for (const auto &[name, field] : arguments.keywords) {
    const Parameter *parameter = std::ranges::find(parameters, name == "axis" ? "dim" : name, &Parameter::name);
    if (parameter == parameters.end()) {
      if (llvm::is_contained(ignoredKeywords, name) || (!field && llvm::is_contained(objectKeywords, name)))
        continue;
      auto names = llvm::map_to_vector(parameters, [](const Parameter &p) { return p.name.str(); });
      llvm::append_range(names, arguments.otherKeys);
      fail("there is no keyword '{0}'{1}", name, suggestion(name, names));
    }
    index = parameter - parameters.begin();
    if (!matched[index].empty() || (index == 0 && arguments.subject))
      fail("the argument '{0}' is given twice", name);
    put(index, field);
  }
  for (index = arguments.subject ? 1 : 0; index < parameters.size(); ++index)
    if (matched[index].empty() && parameters[index].fallback.empty())
      fail("the argument '{0}' is missing from {1}", parameters[index].name, signature.str());
}

bool Call::advance(bool takesNone) {
  if (position++ == 0 && arguments.subject)
    return true;
  return !matched[position - 1].empty() && (field() || takesNone || parameter().fallback != "None");
}

std::vector<Field> Call::items() const {
  return matched[position - 1].size() == 1 && field().isList() ? field().items() : matched[position - 1];
}

size_t Call::choice() const {
  auto words = llvm::map_to_vector(llvm::split(parameter().type, '|'), [](StringRef w) { return w.trim('\'').str(); });
  return field().choice(words);
}

void Call::convert(Tensor &value) {
  if (position == 1 && arguments.subject)
    value = arguments.subject;
  else if (field().isList() && parameter().name.ends_with("weight") && first)
    value = field().literal(isFloat(first.dtype()) ? first.dtype() : DType::float32);
  else
    value = field().tensor();
  if (position == 1)
    first = value;
}

void Call::convert(TensorList &value) {
  value.clear();
  // Only in an index does None have a meaning: it stands for a whole dimension.
  for (const Field &item : items())
    value.push_back(!item && parameter().name == "indices" ? Tensor() : item.tensor());
}

void Call::convert(Padding &value) {
  if (!field().isText() || field().isInteger())
    return convert(value.amounts);
  value = field().choice({"valid", "same"}) == 0 ? Padding(0) : Padding::same();
}

void Call::convert(Schedule &value) { value = readSchedule(field()); }
void Call::convert(Ints &value) { value = Ints(llvm::map_to_vector<6>(items(), std::mem_fn(&Field::integer))); }
void Call::convert(Floats &value) { value = Floats(llvm::map_to_vector<6>(items(), std::mem_fn(&Field::number))); }

void Call::give(Tensor tensor) { results.tensors = {tensor}; }
void Call::give(TensorList tensors) { results.tensors = std::move(tensors); }
void Call::give(Optimizer optimizer) { results.optimizer = std::move(optimizer); }
void Call::give(Schedule schedule) { results.schedule = std::move(schedule); }

Results invoke(const Family &family, StringRef name, const Arguments &arguments) {
  llvm::ArrayRef<const Signature *> overloads = overloadsOf(family, name);
  bool inPlace = overloads.empty() && &family == &ops && name.ends_with("_");
  if (inPlace)
    overloads = overloadsOf(family, name.drop_back());
  if (overloads.empty())
    fail("there is no {0} '{1}'{2}", family.noun, name, suggestion(name, family.names()));

  // The overload that took the most arguments is the likeliest to be the one that was meant.
  std::optional<UserError> nearest;
  std::tuple<size_t, bool, ptrdiff_t> best;
  for (const Signature *signature : overloads) {
    Call call(*signature, arguments);
    try {
      call.match();
      signature->invoke(call);
    } catch (const UserError &error) {
      if (call.running)
        throw;
      std::tuple progress(call.position, StringRef(error.what()).contains("did you mean"),
                          llvm::count_if(call.matched, [](auto &fields) { return !fields.empty(); }));
      if (!nearest || progress > best)
        nearest = error, best = progress;
      continue;
    }
    if (inPlace)
      writeInPlace(call.first, call.results);
    return std::move(call.results);
  }
  throw UserError(*nearest);
}

} // namespace gradc
