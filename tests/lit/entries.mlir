// RUN: gradc-opt --drop-validation %s | FileCheck %s --check-prefix=DROPPED
// RUN: gradc-opt --freeze-weights --with=inference %s | FileCheck %s --check-prefix=FROZEN
// RUN: gradc-opt --build-casadi-entries --with=casadi %s | FileCheck %s --check-prefix=CASADI
// RUN: gradc-opt --differentiate --check-nan --with=nan-checks %s | FileCheck %s --check-prefix=NAN
// RUN: gradc-opt --differentiate --accumulate-validation %s | FileCheck %s --check-prefix=VALIDATION
// RUN: gradc-opt --differentiate --add-rank-entries --with=ranks %s | FileCheck %s --check-prefix=RANKS

// The passes go by what an entry point is, so none of these has its usual name.
graph.input "x" : tensor<4xf32>
// FROZEN-NOT: graph.state
graph.state parameter @w : tensor<f32> = dense<2.0> : tensor<f32>

// FROZEN: graph.entry "predict"
// FROZEN: graph.constant dense<2.0
// FROZEN-NOT: graph.entry
// CASADI-NOT: "predict"
// CASADI: graph.entry "casadi_model" ["inputs"] -> ["outputs"]
// CASADI: graph.entry "casadi_adj1_model"
// CASADI: graph.entry "casadi_jac_model"
// NAN: graph.entry "predict"
// NAN: graph.assert {{.*}}NaN
graph.entry "predict" ["x"] -> ["y"] {
^bb0(%x: tensor<4xf32>):
  %w = graph.read @w : tensor<f32>
  %all = graph.broadcast %w [] : tensor<f32> -> tensor<4xf32>
  %y = graph.mul %x, %all : tensor<4xf32> loc("y")
  graph.yield %y : tensor<4xf32>
}

graph.entry "derive" ["x"] -> ["loss", "w"] training loss {
^bb0(%x: tensor<4xf32>):
  %w = graph.read @w : tensor<f32>
  %all = graph.broadcast %w [] : tensor<f32> -> tensor<4xf32>
  %y = graph.mul %x, %all : tensor<4xf32>
  %loss = graph.reduce add %y [0] : tensor<4xf32> -> tensor<f32>
  %one = graph.constant dense<1.0> : tensor<f32>
  %dw = graph.grad %loss, %one wrt %w : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  graph.yield %loss, %dw : tensor<f32>, tensor<f32>
}

graph.entry "update" ["w"] -> [] training optimizer {
^bb0(%dw: tensor<f32>):
  %w = graph.read @w : tensor<f32>
  %new = graph.sub %w, %dw : tensor<f32>
  graph.write %new to @w : tensor<f32>
  graph.yield
}

// RANKS: graph.entry "both"
// RANKS: graph.entry "rank_apply" ["ranks.0", "ranks.1", "ranks.2", "ranks.3"] -> ["loss"] for trainer training optimizer
// RANKS: graph.entry "rank_gradients" ["x"] -> ["ranks.0", "ranks.1", "ranks.2", "ranks.3"] for trainer training loss
graph.entry "both" ["x"] -> ["loss"] training loss optimizer {
^bb0(%x: tensor<4xf32>):
  %loss = graph.reduce add %x [0] : tensor<4xf32> -> tensor<f32>
  graph.yield %loss : tensor<f32>
}

// DROPPED: graph.entry "both"
// DROPPED-NOT: graph.entry
// VALIDATION: graph.entry "score" ["x", "{{.*}}counts"
// VALIDATION-SAME: for trainer loss
// VALIDATION: tensor<4xi1>
graph.entry "score" ["x"] -> ["loss"] for trainer loss {
^bb0(%x: tensor<4xf32>):
  %loss = graph.reduce add %x [0] : tensor<4xf32> -> tensor<f32>
  graph.yield %loss : tensor<f32>
}
