/* Trains the Iris network through its generated header.

     gradc compile iris.json --emit static -o libiris.a
     cc train.c libiris.a -lm -lpthread -o train
     ./train iris.csv */
#include "iris.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { flowers = 150, training = 120, batch = 10, features = 4, species = 3, epochs = 100 };

static float x[flowers][features];
static int64_t target[flowers];

/* The file is sorted by species, so its rows are dealt out to mix them. */
static int readFlowers(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file)
    return 0;
  int count = 0;
  char line[100], name[20];
  while (count < flowers && fgets(line, sizeof line, file)) {
    int place = count * 43 % flowers;
    float *row = x[place];
    if (sscanf(line, "%f,%f,%f,%f,%19s", row, row + 1, row + 2, row + 3, name) != features + 1)
      continue;
    target[place] = strcmp(name, "setosa") == 0 ? 0 : strcmp(name, "versicolor") == 0 ? 1 : 2;
    ++count;
  }
  fclose(file);
  return count == flowers;
}

static void check(const iris_model *model, int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", iris_error(model));
    exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc != 2 || !readFlowers(argv[1])) {
    fprintf(stderr, "usage: train iris.csv\n");
    return 2;
  }
  iris_model *model;
  if (iris_create(&model) != 0)
    return 1;

  float loss;
  for (int epoch = 0; epoch < epochs; ++epoch)
    for (int row = 0; row < training; row += batch)
      check(model, iris_train_step(model, batch, x[row], &target[row], &loss));

  int right = 0;
  for (int row = training; row < flowers; row += batch) {
    float logits[batch][species];
    check(model, iris_forward(model, batch, x[row], logits[0]));
    for (int i = 0; i < batch; ++i) {
      int best = 0;
      for (int k = 1; k < species; ++k)
        best = logits[i][k] > logits[i][best] ? k : best;
      right += best == target[row + i];
    }
  }
  printf("last loss %.4f; %d of %d held-out flowers right\n", loss, right, flowers - training);
  iris_destroy(model);
  return 0;
}
