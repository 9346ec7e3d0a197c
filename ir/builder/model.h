// What a Graph has gathered, and the cutting of entry points from it.
#pragma once

#include "ir/graph/tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace gradc {

/// An int64 scalar that each call that draws random numbers advances.
constexpr const char *randomCallsState = "random.calls";

/// One body of ops that computes everything, in both modes, and the values in it that matter.
struct Model {
  struct Named {
    std::string name;
    Tensor value;
  };

  struct State {
    std::string name;
    abi::Role role;
    std::string like;
    /// Its value when the model is reset, when a call begins, after the model has run, and after the optimizer has.
    Tensor start, read, afterModel, afterStep;
  };

  std::string name;
  mlir::Block body;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::vector<Named> inputs, outputs;
  /// The results of the user's nodes.
  std::vector<Named> values;
  std::vector<State> states;
  Named loss;
  /// What a loss for classes computes beside itself: how many of its predictions are right, and how many there are.
  struct Accuracy {
    Tensor losses, correct, judged;
  };
  std::vector<Accuracy> accuracies;
  /// What a call that draws random numbers leaves in `randomCallsState`.
  Tensor nextRandomCall;
  /// What `gradients` returns after the loss, and what the optimizer takes. `apply` gets the latter as its inputs.
  std::vector<Named> gradients, optimizerInputs;
};

/// Builds the module of `model`, with each entry point that it has the parts for.
mlir::OwningOpRef<mlir::ModuleOp> cutEntries(const Model &model, mlir::Location location);

/// The values that a gradient of `loss` reaches in training.
llvm::DenseSet<mlir::Value> reachedByGradient(Tensor loss);

} // namespace gradc
