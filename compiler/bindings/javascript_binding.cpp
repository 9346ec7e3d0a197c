#include "compiler/bindings/interface_files.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace gradc {
namespace {

constexpr StringLiteral opening = R"(
// By dtype. float16 and bfloat16 are their 16 bits.
const arrays = [Float32Array, Float64Array, Uint16Array, Uint16Array, Int8Array, Uint8Array, Int16Array, Int32Array,
                BigInt64Array, Uint8Array];

/* Each method is the function of $.h, which gives the shapes, and a failure throws an Error. Inputs are typed arrays,
   nested lists or numbers. Outputs are flat typed arrays, and several come as a list. */
export default class Model {
  /* `source` is the WebAssembly file's bytes, or its module. Each model has a memory of its own. */
  static async create(source) {
    const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(source);
    return new Model(await WebAssembly.instantiate(module));
  }

  constructor(instance) {
    this.#code = instance.exports;
    this.#top = this.#code.__heap_base.value;
    const place = this.#take(4), memory = this.#take(modelBytes);
    this.#type = this.#take(34 * 8);
    this.#bottom = this.#top;
    const status = this.#code.$_init(place, memory, BigInt(modelBytes));
    this.#model = this.#view(Uint32Array, place, 1)[0];
    this.#check(status);
  }
)";

constexpr StringLiteral closing = R"(
  reset(seed) { this.#check(this.#code.$_reset(this.#model, BigInt(seed))); }
  set_seed(seed) { this.#check(this.#code.$_set_seed(this.#model, BigInt(seed))); }
  set_learning_rate(rate) { this.#check(this.#code.$_set_learning_rate(this.#model, rate)); }

  get_state(name) {
    const [text, tensor] = this.#state(name);
    this.#check(this.#code.$_get_state(this.#model, text, tensor.at, BigInt(tensor.bytes)));
    return this.#read(tensor);
  }

  set_state(name, values) {
    const [text, tensor] = this.#state(name);
    this.#write(tensor, values, name);
    this.#check(this.#code.$_set_state(this.#model, text, tensor.at, BigInt(tensor.bytes)));
  }

  // A call's arguments lie between #bottom and #top.
  #code; #model; #type; #bottom; #top;

  #view(Type, at, length) { return new Type(this.#code.memory.buffer, at, length); }

  #take(bytes) {
    const at = Math.ceil(this.#top / 16) * 16, lacking = at + bytes - this.#code.memory.buffer.byteLength;
    if (lacking > 0) this.#code.memory.grow(Math.ceil(lacking / 65536));
    this.#top = at + bytes;
    return at;
  }

  #put(array) {
    const at = this.#take(array.byteLength);
    this.#view(array.constructor, at, array.length).set(array);
    return at;
  }

  #check(status) {
    if (status === 0) return;
    const text = this.#view(Uint8Array, this.#code.$_error(this.#model) >>> 0);
    throw Object.assign(new Error(new TextDecoder().decode(text.subarray(0, text.indexOf(0)))), { status });
  }

  /* Makes room for the tensor whose type was asked for last. */
  #tensor(status) {
    this.#check(status);
    const [dtype, rank, ...sizes] = Array.from(this.#view(BigInt64Array, this.#type, 34), Number);
    const Type = arrays[dtype], length = sizes.slice(0, rank).reduce((a, b) => a * b, 1);
    return { Type, length, bytes: length * Type.BYTES_PER_ELEMENT, at: this.#take(length * Type.BYTES_PER_ELEMENT) };
  }

  #state(name) {
    this.#top = this.#bottom;
    const text = this.#put(new TextEncoder().encode(name + "\0"));
    return [text, this.#tensor(this.#code.$_state_type(this.#model, text, this.#type))];
  }

  #read({ Type, at, length }) { return this.#view(Type, at, length).slice(); }

  #write({ Type, at, length }, given, name) {
    const values = ArrayBuffer.isView(given) ? given : [given].flat(Infinity), view = this.#view(Type, at, length);
    if (values.length !== length)
      throw new RangeError("tensor '" + name + "' needs " + length + " elements, not " + values.length);
    if (values instanceof Type) return view.set(values);
    values.forEach((value, i) => {
      view[i] = Type === BigInt64Array ? BigInt(value) : Number(value);
      if (value == null || (view[i] != value && Type !== Float32Array && Type !== Float64Array))
        throw new RangeError("tensor '" + name + "' cannot hold " + value);
    });
  }

  #call(entry, sizes, inputs, outputs) {
    this.#top = this.#bottom;
    const dims = this.#put(BigInt64Array.from(sizes, BigInt)), given = Object.entries(inputs), tensors = [];
    for (let i = 0; i < given.length + outputs; ++i) {
      tensors.push(this.#tensor(this.#code.$_tensor_type(this.#model, entry, dims, BigInt(i), this.#type)));
      if (i < given.length) this.#write(tensors[i], given[i][1], given[i][0]);
    }
    const pointers = this.#put(Uint32Array.from(tensors, (tensor) => tensor.at));
    this.#check(this.#code.$_call(this.#model, entry, dims, pointers));
    const results = tensors.slice(given.length).map((tensor) => this.#read(tensor));
    return outputs > 1 ? results : results[0];
  }
}
)";

} // namespace

std::string javaScriptText(const Interface &model, const HeaderFacts &facts) {
  // A name with no letter or digit leaves only `in`, which is a keyword here.
  auto spelled = [](const Interface::Named &named) { return named.identifier == "in" ? "in_" : named.identifier; };
  std::string text = "\nconst modelBytes = " + itostr(facts.footprint.bytes) + ";" + model.fill(opening);
  for (auto [index, entry] : enumerate(model.entries)) {
    auto dims = map_to_vector(model.dims, spelled), inputs = map_to_vector(entry.inputs, spelled);
    text += formatv("\n  /* {0} */\n  {1}({2}) {{ return this.#call({3}n, [{4}], {{ {5} }, {6}); }\n", entry.summary(),
                    entry.name, join(concat<std::string>(dims, inputs), ", "), index, join(dims, ", "),
                    join(inputs, ", "), entry.outputs.size());
  }
  return text + model.fill(closing);
}

} // namespace gradc
