/* Names three Iris flowers on a Cortex-M. docs/embedding.md has the commands that build it and run it under QEMU. */
#include "iris.h"

#include <stdio.h>

static char memory[IRIS_MODEL_BYTES];
static const float flowers[3][4] = {{5.1F, 3.5F, 1.4F, 0.2F}, {5.7F, 2.8F, 4.1F, 1.3F}, {6.3F, 3.3F, 6.0F, 2.5F}};
static const char *const species[] = {"setosa", "versicolor", "virginica"};

int main(void) {
  iris_model *model;
  if (iris_init(&model, memory, sizeof memory) != IRIS_STATUS_OK)
    return 1;
  for (int i = 0; i < 3; ++i) {
    float logits[3];
    if (iris_forward(model, 1, flowers[i], logits) != IRIS_STATUS_OK)
      return 1;
    int best = 0;
    for (int k = 1; k < 3; ++k)
      best = logits[k] > logits[best] ? k : best;
    puts(species[best]);
  }
  return 0;
}
