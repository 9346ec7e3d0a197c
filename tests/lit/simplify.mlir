// RUN: gradc-opt --simplify --split-input-file %s | FileCheck %s

// CHECK-LABEL: "before_broadcasting"
// CHECK: %[[ROW:.*]] = graph.exp %arg0 : tensor<3xf32>
// CHECK: graph.broadcast %[[ROW]] [1]
graph.entry "before_broadcasting" ["x"] -> ["y"] {
^bb0(%x: tensor<3xf32>):
  %wide = graph.broadcast %x [1] : tensor<3xf32> -> tensor<8x3xf32>
  %y = graph.exp %wide : tensor<8x3xf32>
  graph.yield %y : tensor<8x3xf32>
}

// -----

// CHECK-LABEL: "shares"
// CHECK: %[[ONCE:.*]] = graph.tanh
// CHECK-NEXT: graph.add %[[ONCE]], %[[ONCE]]
graph.entry "shares" ["x"] -> ["y"] {
^bb0(%x: tensor<3xf32>):
  %a = graph.tanh %x : tensor<3xf32>
  %b = graph.tanh %x : tensor<3xf32>
  %y = graph.add %a, %b : tensor<3xf32>
  graph.yield %y : tensor<3xf32>
}

// -----

// Adding zero turns -0 into 0, a product with zero may be NaN, and a third has no exact inverse.
// CHECK-LABEL: "only_exact"
// CHECK-DAG: %[[QUARTER:.*]] = graph.constant dense<2.5{{0*}}e-01>
// CHECK: graph.add %arg0
// CHECK-NEXT: graph.mul %arg0
// CHECK-NEXT: graph.div %arg0
// CHECK-NEXT: graph.mul %arg0, %[[QUARTER]]
graph.entry "only_exact" ["x"] -> ["a", "b", "c", "d"] {
^bb0(%x: tensor<3xf32>):
  %zero = graph.constant dense<0.0> : tensor<3xf32>
  %three = graph.constant dense<3.0> : tensor<3xf32>
  %four = graph.constant dense<4.0> : tensor<3xf32>
  %a = graph.add %x, %zero : tensor<3xf32>
  %b = graph.mul %x, %zero : tensor<3xf32>
  %c = graph.div %x, %three : tensor<3xf32>
  %d = graph.div %x, %four : tensor<3xf32>
  graph.yield %a, %b, %c, %d : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}
