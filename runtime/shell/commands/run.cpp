#include "runtime/shell/checkpoint.h"
#include "runtime/shell/commands/commands.h"
#include "runtime/shell/data.h"
#include "runtime/shell/formats/archive.h"
#include "runtime/shell/formats/file.h"
#include "runtime/shell/formats/literal.h"
#include "runtime/shell/preview.h"
#include "runtime/shell/sizes.h"

namespace gradc::shell {

void run(const Options &options) {
  if (options.out && !formats::isArchiveName(*options.out))
    throw UsageError("--out needs the name of a .safetensors or .npz file, not '" + *options.out + "'");
  std::vector<Input> inputs = readInputs(options.data, findEntry(options.entry));
  const abi::Entry &entry = fitEntry(findEntry(options.entry), inputs);
  if (options.out)
    formats::checkWritable(*options.out);
  if (options.save)
    checkSavable(*options.save);

  Model model(options);
  Position position = restore(model, options);
  Call call(model, entry);
  for (const Input &input : inputs)
    call.setInput(*input.tensor, input.array);
  call();

  std::vector<NamedArray> outputs = call.outputs();
  if (options.save)
    saveCheckpoint(*options.save, model, position);
  if (options.out)
    formats::writeArchive(*options.out, outputs);
  if (options.json) {
    Members members;
    for (const auto &[name, array] : outputs)
      members.emplace_back(name, formats::toLiteral(array));
    printLine(jsonObject(members));
  } else if (!options.out) {
    for (const NamedArray &output : outputs)
      printLine(preview(output));
  }
}

} // namespace gradc::shell
