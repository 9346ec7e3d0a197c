#include "compiler/compile.h"
#include "ir/builder.h"

#include "llvm/Support/FileSystem.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

namespace gradc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Names = std::vector<std::string>;

class Builder : public testing::Test {
protected:
  Tensor classifier() {
    Tensor x = graph.input("x", {8, 4}), target = graph.input("target", {8}, DType::int64);
    Tensor hidden = graph.node("norm", [&] { return nn::BatchNorm1d(x, 4); });
    Tensor logits = graph.node("fc", [&] { return nn::Linear(nn::Dropout(hidden), 4, 3); });
    graph.output("logits", logits);
    return graph.define("loss", cross_entropy(logits, target));
  }

  struct Entry {
    Names inputs, outputs, writes;
  };

  std::map<std::string, Entry> entries() {
    auto texts = [](mlir::ArrayAttr list) {
      auto range = list.getAsValueRange<mlir::StringAttr>();
      return Names(range.begin(), range.end());
    };
    std::map<std::string, Entry> all;
    mlir::OwningOpRef<mlir::ModuleOp> module = graph.finish();
    for (EntryOp op : module->getOps<EntryOp>()) {
      Entry &entry = all[op.getName().str()] = {texts(op.getInputs()), texts(op.getOutputs())};
      for (WriteOp write : op.getOps<WriteOp>())
        entry.writes.push_back(write.getState().str());
    }
    return all;
  }

  mlir::MLIRContext context;
  Graph graph{context, "line"};
};

TEST_F(Builder, ForwardTakesOnlyWhatItNeedsAndChangesNothing) {
  graph.loss(classifier());
  Entry forward = entries().at("forward");
  EXPECT_THAT(forward.inputs, ElementsAre("x"));
  EXPECT_THAT(forward.outputs, ElementsAre("logits"));
  EXPECT_THAT(forward.writes, ElementsAre());
}

TEST_F(Builder, ATrainStepWritesWhatGradientsAndApplyDo) {
  graph.loss(classifier());
  graph.freeze("norm.bias");
  graph.optimizer(optim::SGD(0.1));
  auto all = entries();
  EXPECT_THAT(all["gradients"].outputs, ElementsAre("loss", "norm.weight.grad", "fc.weight.grad", "fc.bias.grad"));
  EXPECT_THAT(all["gradients"].writes,
              ElementsAre("norm.running_mean", "norm.running_var", "norm.num_batches_tracked", "random.calls"));
  EXPECT_THAT(all["apply"].inputs, ElementsAre("norm.weight.grad", "fc.weight.grad", "fc.bias.grad"));
  EXPECT_THAT(all["apply"].writes, ElementsAre("norm.weight", "fc.weight", "fc.bias", "optimizer.step"));
  Names both = all["gradients"].writes;
  llvm::append_range(both, all["apply"].writes);
  EXPECT_THAT(all["train_step"].writes, testing::UnorderedElementsAreArray(both));
}

TEST_F(Builder, AnOptimizerWithNoLossGivesOnlyApply) {
  graph.parameter("w", zeros(3));
  graph.optimizer(optim::Adam());
  EXPECT_THAT(entries(), ElementsAre(testing::Key("apply")));
}

TEST_F(Builder, OperatorsPromoteAndBroadcast) {
  Tensor counts = graph.input("counts", {2, 1}, DType::int32), row = graph.input("row", {3}, DType::float16);
  EXPECT_EQ((counts * 2 + 1).str(), "int32[2, 1]");
  EXPECT_EQ((counts / 2).str(), "float32[2, 1]");
  EXPECT_EQ((0.5 * row - counts).str(), "float16[2, 3]");
  EXPECT_EQ((row < counts).str(), "bool[2, 3]");
}

TEST_F(Builder, ErrorsAreExceptionsThatNameTheNode) {
  Tensor x = graph.input("x", {2, 3});
  EXPECT_THAT([&] { graph.node("fc", [&] { return nn::Linear(x, 5, 1); }); },
              ThrowsMessage<UserError>("line: error: node 'fc': input 'x' is float32[2, 3], but in_features is 5"));
  EXPECT_THAT([&] { nn::Linear(x, 3, 1); }, ThrowsMessage<UserError>(HasSubstr("inside Graph::node")));
  graph.output("y", graph.buffer("copy", x * 2));
  EXPECT_THAT([&] { graph.finish(); }, ThrowsMessage<UserError>(HasSubstr("'copy' depends on the input 'x'")));
}

TEST_F(Builder, ACompiledGraphLearnsALine) {
  Tensor x = graph.input("x", {4}), y = graph.input("y", {4});
  Tensor guess = graph.parameter("slope", randn({})) * x + graph.parameter("offset", zeros({}));
  graph.output("guess", guess);
  graph.loss(mean(square(guess - y)));
  graph.optimizer(optim::SGD(/*lr=*/0.1, /*momentum=*/0.5));

  llvm::SmallString<128> folder;
  ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("gradc-builder", folder));
  std::string path = (folder + "/libline.so").str();
  compile(*graph.finish(), Emit::shared, path);
  void *library = dlopen(path.c_str(), RTLD_NOW);
  EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  ASSERT_NE(library, nullptr) << dlerror();
  auto call = [&](const char *name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };

  void *model = nullptr;
  std::array<float, 4> xs{-1, 0, 1, 2}, ys{-5, -2, 1, 4}, guesses{};
  float loss = 0;
  ASSERT_EQ(call("line_create", &model), 0);
  for (int step = 0; step < 200; ++step)
    ASSERT_EQ(call("line_train_step", model, xs.data(), ys.data(), &loss), 0);
  ASSERT_EQ(call("line_forward", model, xs.data(), guesses.data()), 0);
  EXPECT_THAT(guesses, testing::Pointwise(testing::FloatNear(1e-4), ys));
  reinterpret_cast<void (*)(void *)>(dlsym(library, "line_destroy"))(model);
}

TEST(Sizes, AFunctionOfTheSizesGivesSeveralAndFreeRows) {
  mlir::MLIRContext context;
  CompileOptions options;
  options.rebuild = [&](const std::map<std::string, int64_t> &sizes) {
    Graph graph(context, "net");
    graph.output("y", sum(graph.input("x", {3, graph.dim("batch", sizes.at("batch"))}), {0}));
    return graph.finish();
  };
  std::string text = inspect(*specialize(options.rebuild, {{"batch", {1, 8}}}), "graph", options);
  EXPECT_THAT(text, HasSubstr("rows = array<i64: 0, 1, 0>, sizes = array<i64: 1>"));
}

} // namespace
} // namespace gradc
