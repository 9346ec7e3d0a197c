// Models in memory that the system gives.
#include "runtime/core/model.h"

using namespace gradc::abi;
using namespace gradc::core;

[[gnu::noinline]] static int create(Model **result, const Program &chosen, Model *source) {
  Region region = Region::map(device::hostBytes(chosen, source));
  Model *model = *result = reinterpret_cast<Model *>(region.start);
  if (!model)
    return outOfMemory;
  model->region = region;
  return start(model, chosen, source);
}

int gradc_create(Model **model) { return model ? create(model, *gradc_describe(), nullptr) : badArgument; }

int gradc_create_shared(Model **model, Model *source) {
  if (model)
    *model = nullptr;
  return model && source ? create(model, programOf(source), source) : badArgument;
}
