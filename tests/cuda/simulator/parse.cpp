// Reads the PTX that LLVM prints. Whether it is well formed is left to ptxas.
#include "tests/cuda/simulator/warp.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

namespace simulator {
namespace {

class Tokens {
public:
  explicit Tokens(std::string_view text) : rest(text) { next(); }

  /// Empty at the end.
  std::string_view peek() const { return current; }
  std::string_view take() {
    if (current.empty())
      throw Fault("the text ends too soon");
    std::string_view token = current;
    line = currentLine;
    next();
    return token;
  }
  bool take(std::string_view token) { return current == token && !take().empty(); }
  void expect(std::string_view token) {
    if (std::string_view found = take(); found != token)
      throw Fault("expected `" + std::string(token) + "`, not `" + std::string(found) + "`");
  }
  bool atNumber() const { return current == "-" || (!current.empty() && std::isdigit(current.front())); }
  /// An integer, or the bits of a float.
  uint64_t number() {
    bool negative = take("-");
    std::string_view token = take();
    bool isHex = token.starts_with("0x") || token.starts_with("0f") || token.starts_with("0d");
    uint64_t value = 0;
    auto [end, error] = std::from_chars(token.begin() + (isHex ? 2 : 0), token.end(), value, isHex ? 16 : 10);
    if (error != std::errc() || (end != token.end() && *end != 'U'))
      throw Fault("`" + std::string(token) + "` is not a number");
    return negative ? -value : value;
  }

  /// That of the token last taken.
  int line = 1;

private:
  void next() {
    while (!rest.empty() && (std::isspace(rest.front()) || rest.starts_with("//"))) {
      currentLine += rest.front() == '\n';
      rest.remove_prefix(rest.front() == '/' ? std::min(rest.find('\n'), rest.size()) : 1);
    }
    auto inWord = [](char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '%' || c == '$'; };
    current = rest.substr(0, std::max<size_t>(1, std::ranges::find_if_not(rest, inWord) - rest.begin()));
    rest.remove_prefix(current.size());
  }

  std::string_view rest, current;
  int currentLine = 1;
};

struct Array {
  std::string name;
  uint64_t alignment = 1, size = 0;
};

class Parser {
public:
  explicit Parser(std::string_view ptx) : tokens(ptx) {}

  Module parseModule() {
    try {
      while (!tokens.peek().empty())
        parseDirective(tokens.take());
    } catch (const Fault &fault) {
      std::string place = kernel.name.empty() ? "" : "kernel " + kernel.name + ", ";
      throw Fault(place + "PTX line " + std::to_string(tokens.line) + ": " + fault.what());
    }
    return std::move(module);
  }

private:
  struct Register {
    int row;
    bool isWide = false;
  };

  void parseDirective(std::string_view directive) {
    if (directive == ".version") {
      module.version = std::lround(10 * std::stod(std::string(tokens.take())));
    } else if (directive == ".target") {
      module.architecture = std::stoi(std::string(tokens.take().substr(3)));
    } else if (directive == ".address_size") {
      tokens.expect("64");
    } else if (directive == ".extern") {
      tokens.expect(".shared");
      addresses[parseArray().name] = 0;
    } else if (directive == ".entry") {
      parseKernel();
    } else if (directive != ".visible") {
      throw Fault("unknown directive `" + std::string(directive) + "`");
    }
  }

  Array parseArray() {
    Array array;
    if (tokens.take(".align"))
      array.alignment = tokens.number();
    tokens.expect(".b8");
    array.name = tokens.take();
    tokens.expect("[");
    array.size = tokens.atNumber() ? tokens.number() : 0;
    tokens.expect("]");
    tokens.expect(";");
    return array;
  }

  void parseKernel() {
    kernel.name = tokens.take();
    registers = {{"%tid.x", {threadRow}}, {"%ctaid.x", {blockRow}}, {"_", {sinkRow}}};
    labels.clear();
    branches.clear();
    for (tokens.expect("("); !tokens.take(")"); tokens.take(",")) {
      tokens.expect(".param");
      if (!tokens.take().ends_with("64"))
        throw Fault("a parameter is not a pointer");
      while (tokens.peek().starts_with(".") || tokens.atNumber())
        tokens.take();
      registers[std::string(tokens.take())] = {kernel.rows++};
      ++kernel.parameters;
    }
    while (!tokens.take("{"))
      if (std::string_view tuning = tokens.take(); tuning == ".maxntid" || tuning == ".reqntid")
        kernel.maxThreads = tokens.number();
    parseScope();
    kernel.instructions.push_back({.flow = Flow::exit, .line = tokens.line});
    for (auto [position, label] : branches) {
      if (!labels.contains(label))
        throw Fault("unknown label `" + std::string(label) + "`");
      kernel.instructions[position].offset = labels[label];
    }
    std::string name = kernel.name;
    module.kernels[name] = std::exchange(kernel, {});
  }

  void parseScope() {
    while (!tokens.take("}")) {
      if (tokens.take("{")) {
        parseScope();
      } else if (tokens.take(".reg")) {
        parseRegisters();
      } else if (tokens.take(".local")) {
        Array array = parseArray();
        uint64_t address = (kernel.localBytes + array.alignment - 1) / array.alignment * array.alignment;
        addresses[array.name] = address;
        kernel.localBytes = address + array.size;
      } else if (tokens.take(".pragma")) {
        while (!tokens.take(";"))
          tokens.take();
      } else if (tokens.take("@")) {
        bool takenIf = !tokens.take("!");
        int guard = parseValue().row;
        tokens.expect("bra");
        addBranch(tokens.take(), guard, takenIf);
        tokens.expect(";");
      } else if (tokens.take(".branchtargets")) {
        for (jumpTable.clear(); !tokens.take(";"); tokens.take(","))
          jumpTable.push_back(tokens.take());
      } else if (std::string_view word = tokens.take(); tokens.take(":")) {
        labels[word] = kernel.instructions.size();
      } else if (word == "bra" || word == "bra.uni") {
        addBranch(tokens.take(), -1, true);
        tokens.expect(";");
      } else if (word == "brx.idx") {
        parseIndexedBranch();
      } else {
        parseInstruction(word);
      }
    }
  }

  void parseRegisters() {
    bool isWide = tokens.take().ends_with("64");
    do {
      std::string name(tokens.take());
      if (tokens.take("<")) {
        for (uint64_t i = 0, count = tokens.number(); i < count; ++i)
          registers[name + std::to_string(i)] = {kernel.rows++, isWide};
        tokens.expect(">");
      } else {
        registers[name] = {kernel.rows++, isWide};
      }
    } while (tokens.take(","));
    tokens.expect(";");
  }

  void addBranch(std::string_view label, int guard, bool takenIf) {
    branches.emplace_back(kernel.instructions.size(), label);
    kernel.instructions.push_back({.flow = Flow::branch, .takenIf = takenIf, .guard = guard, .line = tokens.line});
  }

  /// Becomes a comparison and a branch for each label of the table, which LLVM prints just before it.
  void parseIndexedBranch() {
    int index = parseValue().row;
    for (size_t i = 0; i < jumpTable.size(); ++i) {
      kernel.instructions.push_back(
          {.step = decodeArithmetic({"setp.eq", "u32", 1}), .operands = {sinkRow, index, rowOf(i).row}});
      addBranch(jumpTable[i], sinkRow, true);
    }
    Step fail = [](Warp &, const Instruction &) { throw Fault("a branch's index is out of bounds"); };
    kernel.instructions.push_back({.step = fail, .line = tokens.line});
    while (!tokens.take(";"))
      tokens.take();
  }

  void parseInstruction(std::string_view name) {
    Instruction instruction = {.line = tokens.line};
    std::vector<Register> operands;
    int results = 0;
    for (; !tokens.take(";"); tokens.take(",")) {
      parseOperand(operands, instruction.offset);
      results = results == 0 ? operands.size() : results;
    }
    size_t dot = name.rfind('.');
    Opcode opcode = {name.substr(0, dot), name.substr(dot + 1), results, static_cast<int>(operands.size())};
    if (name == "ret")
      instruction.flow = Flow::exit;
    else if ((name == "bar.sync" || name == "barrier.sync") && operands.size() == 1)
      instruction.flow = Flow::barrier;
    else if (operands.size() > instruction.operands.size() || opcode.type.empty() || !decode(opcode, instruction))
      throw Fault("unknown instruction `" + std::string(name) + "`");
    std::ranges::transform(operands, instruction.operands.begin(), &Register::row);
    kernel.instructions.push_back(instruction);

    // Loads and conversions may name a register wider than their type, and extend their result to fill it.
    std::string_view type = name.starts_with("cvt.") ? opcode.stem.substr(opcode.stem.rfind('.') + 1) : opcode.type;
    if ((name.starts_with("ld.") || name.starts_with("cvt.")) && !type.ends_with("64"))
      for (Register result : std::span(operands).first(results))
        if (result.isWide)
          kernel.instructions.push_back({.step = decodeConversion({"cvt.u64", type.front() == 's' ? "s32" : "u32"}),
                                         .line = instruction.line,
                                         .operands = {result.row, result.row}});
  }

  static bool decode(const Opcode &opcode, Instruction &instruction) {
    instruction.step = decodeCollective(opcode);
    instruction.flow = instruction.step ? Flow::collective : Flow::next;
    for (auto decoder : {decodeConversion, decodeAccess, decodeArithmetic})
      instruction.step = instruction.step ? instruction.step : decoder(opcode);
    return instruction.step != nullptr;
  }

  void parseOperand(std::vector<Register> &operands, int64_t &offset) {
    if (tokens.take("{")) {
      for (; !tokens.take("}"); tokens.take(","))
        operands.push_back(parseValue());
    } else if (tokens.take("[")) {
      operands.push_back(parseValue());
      offset = tokens.take("+") ? tokens.number() : 0;
      tokens.expect("]");
    } else {
      operands.push_back(parseValue());
    }
  }

  Register parseValue() {
    if (tokens.atNumber())
      return rowOf(tokens.number());
    std::string name(tokens.take());
    if (auto found = registers.find(name); found != registers.end())
      return found->second;
    if (auto found = addresses.find(name); found != addresses.end())
      return rowOf(found->second);
    throw Fault("unknown name `" + name + "`");
  }

  Register rowOf(uint64_t number) {
    auto [entry, isNew] = kernel.numbers.try_emplace(number, kernel.rows);
    kernel.rows += isNew;
    return {entry->second};
  }

  Tokens tokens;
  Module module;
  std::unordered_map<std::string, uint64_t> addresses;

  Kernel kernel;
  std::unordered_map<std::string, Register> registers;
  std::unordered_map<std::string_view, int64_t> labels;
  std::vector<std::pair<size_t, std::string_view>> branches;
  std::vector<std::string_view> jumpTable;
};

} // namespace

Module parse(std::string_view ptx) { return Parser(ptx).parseModule(); }

} // namespace simulator
