// The builder that C++ users and every front end share.
#pragma once

#include "ir/builder/model.h"
#include "ir/builder/optimizer.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradc {

/// A model, written once as straight-line code, from which `finish` cuts the entry points. While a Graph lives, the ops
/// that this thread calls are added to it. Its methods throw UserError.
class Graph {
public:
  /// `name` becomes the prefix of C symbols. Errors cite `file`, or else `name`.
  Graph(mlir::MLIRContext &context, llvm::StringRef name, llvm::StringRef file = {});
  static Graph &current();

  /// Returns `size`.
  int64_t dim(llvm::StringRef name, int64_t size);
  Tensor input(llvm::StringRef name, Dims shape, DType dtype = DType::float32);
  /// `start` may be computed from constants, random tensors and other state.
  Tensor parameter(llvm::StringRef name, Tensor start, bool trained = true);
  Tensor buffer(llvm::StringRef name, Tensor start);
  /// Gives the state called `name` another start, which `start` builds from zeros of its type.
  void restart(llvm::StringRef name, llvm::function_ref<Tensor(Tensor)> start);
  /// Stops training the parameter called `name`.
  void freeze(llvm::StringRef name);

  /// Runs `body` as the node `name`: errors cite it, layers name their state after it, and it keys random numbers.
  template <typename Body>
  auto within(llvm::StringRef name, llvm::StringRef op, Body body) {
    llvm::SaveAndRestore location(scope.location, nodeLocation(builder.getContext(), file, name, op));
    llvm::SaveAndRestore node(currentNode, name.str());
    return body();
  }
  /// Runs `body` as the node `name`, and gives its result that name.
  Tensor node(llvm::StringRef name, llvm::function_ref<Tensor()> body);
  Tensor define(llvm::StringRef name, Tensor value);

  /// `forward` returns `value`, or else the value called `name`, under that name.
  void output(llvm::StringRef name, Tensor value = {});
  /// After each call, `buffer` holds `value`. All updates happen at once.
  void update(Tensor buffer, Tensor value);
  void loss(Tensor value);
  /// Makes `gradients` return the gradient of this named value, and not those of the parameters.
  void wrt(Tensor value);
  /// Adds a group of `parameters`. The group that lists none takes all that no other has.
  void optimizer(Optimizer optimizer, llvm::ArrayRef<Tensor> parameters = {});
  /// Varies every group's learning rate. Each schedule takes the rates that the one before it gives.
  void schedule(Schedule schedule);
  /// Scales the gradients before each update, so that their joint norm is at most `maxNorm`.
  void clipGradNorm(double maxNorm, double normType = 2);

  /// The verified module. It can be called once.
  mlir::OwningOpRef<mlir::ModuleOp> finish();

  // What ops and front ends need.

  /// As an in-place op: ops built later read `now` where they name `old`, and state ends the call as `now`.
  void assign(Tensor old, Tensor now);
  /// `assign`, for a user's in-place op. The named views of `old` can no longer be looked up.
  void overwrite(Tensor old, Tensor now);
  /// `training` in the entry points that train, and `evaluating` in `forward`.
  Tensor mode(Tensor training, Tensor evaluating);
  /// The same, but what `training` assigns or rejects counts only in the entry points that train.
  Tensor mode(llvm::function_ref<Tensor()> training, llvm::function_ref<Tensor()> evaluating);

  /// If `losses` are the first of their kind in the loss, validation reports the share of `judged` that is `correct`.
  void accuracy(Tensor losses, Tensor correct, Tensor judged = {});

  /// `like` is the parameter that optimizer state belongs to.
  Tensor state(llvm::StringRef name, abi::Role role, Tensor start, llvm::StringRef like = {});
  llvm::ArrayRef<Model::State> states() const { return model.states; }
  /// "fc1.weight" for "weight" within the node fc1.
  std::string qualified(llvm::StringRef member) const;
  /// An int64 scalar that depends only on the seed, the number of calls so far, the current node's name, and how often
  /// that node has asked.
  Tensor randomKey();

  /// Lets users ask for `value` by `name` when they inspect the graph. `define` does this too.
  void label(llvm::StringRef name, Tensor value) { model.values.push_back({name.str(), value}); }
  /// The value called `name`, or none.
  Tensor find(llvm::StringRef name) const;
  /// Fails, with the nearest name, if there is none.
  Tensor value(llvm::StringRef name) const;
  std::vector<std::string> valueNames() const;
  llvm::ArrayRef<std::pair<std::string, int64_t>> dims() const { return model.dims; }
  /// "'hidden' is float32[10, 16]", for messages.
  std::string describe(Tensor value) const;

private:
  struct Definition {
    Tensor value;
    size_t writesBefore;
  };
  /// A user's op in place.
  struct Write {
    std::string node;
    Tensor result;
  };

  /// The tensor whose memory `value` would share in PyTorch.
  mlir::Value memoryOf(mlir::Value value) const;
  /// What `value` has become through assignments.
  Tensor latest(Tensor value) const;
  /// Makes the ops built since the last call read the latest values.
  void applyAssignments();
  Model::State *stateOf(Tensor value);
  void buildTraining();

  std::string file;
  Model model;
  mlir::OpBuilder builder;
  Scope scope;
  llvm::SaveAndRestore<Graph *> outer;

  std::string currentNode;
  llvm::StringMap<Definition> values;
  llvm::DenseMap<mlir::Value, std::string> names;
  std::vector<Write> writes;
  /// The place in `writes` of the last one to each memory.
  llvm::DenseMap<mlir::Value, size_t> lastWrites;
  /// The memory that holds the result of each op in place.
  llvm::DenseMap<mlir::Value, mlir::Value> homes;
  llvm::StringMap<size_t> stateIndices;
  llvm::StringMap<uint64_t> draws;
  Tensor keyOfCall;

  llvm::DenseMap<mlir::Value, mlir::Value> assignments;
  mlir::Operation *lastApplied = nullptr;
  bool onlyInTraining = false;
  std::optional<UserError> trainingError;

  std::vector<Model::Named> differentiated;
  TrainingPlan plan;
  bool finished = false;
};

} // namespace gradc
