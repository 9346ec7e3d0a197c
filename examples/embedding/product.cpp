// Learns to multiply from a grid of 5 by 5 pairs, and then multiplies a pair that is not on it.
#include "product.hpp"

#include <array>
#include <iostream>
#include <vector>

int main() try {
  std::vector<float> x, target;
  for (float a : {-1.0F, -0.5F, 0.0F, 0.5F, 1.0F}) {
    for (float b : {-1.0F, -0.5F, 0.0F, 0.5F, 1.0F}) {
      x.insert(x.end(), {a, b});
      target.push_back(a * b);
    }
  }

  ProductModel model;
  float loss = 0;
  for (int step = 0; step < 1000; ++step)
    model.train_step(25, x, target, loss);

  std::array<float, 1> y{};
  model.forward(1, std::array{0.3F, -0.7F}, y);
  std::cout << "0.3 * -0.7 is about " << y[0] << '\n';
} catch (const gradc::ModelError &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
