// RUN: gradc-opt --decompose --split-input-file %s | FileCheck %s

// CHECK-LABEL: "concat"
// CHECK: %[[EMPTY:.*]] = graph.empty
// CHECK: %[[HALF:.*]] = graph.insert %arg0 into %[[EMPTY]] at [0, 0]
// CHECK: graph.insert %arg1 into %[[HALF]] at [0, 3]
graph.entry "concat" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>):
  %y = graph.concat %a, %b along 1 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<2x7xf32>
  graph.yield %y : tensor<2x7xf32>
}

// -----

// CHECK-LABEL: "dot"
// CHECK-NOT: graph.contract
// CHECK: %[[PRODUCTS:.*]] = graph.mul
// CHECK: graph.reduce add %[[PRODUCTS]] [1]
graph.entry "dot" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>):
  %y = graph.contract "bk,bk->b" %a, %b : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: "halves"
// CHECK: graph.reduce add {{.*}} tensor<8xf32> -> tensor<f32>
// CHECK: graph.cast {{.*}} -> tensor<bf16>
graph.entry "halves" ["x"] -> ["y"] {
^bb0(%x: tensor<8xbf16>):
  %y = graph.reduce add %x [0] : tensor<8xbf16> -> tensor<bf16>
  graph.yield %y : tensor<bf16>
}

// -----

// CHECK-LABEL: "nothing_to_sum"
// CHECK: %[[ZEROS:.*]] = graph.constant dense<0.0{{.*}}> : tensor<2x3xf32>
// CHECK: graph.yield %[[ZEROS]]
graph.entry "nothing_to_sum" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>):
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<2x0xf32>, tensor<0x3xf32>) -> tensor<2x3xf32>
  graph.yield %y : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: "checks"
// CHECK: %[[ALL:.*]] = graph.reduce min %arg1
// CHECK: graph.assert %[[ALL]], "used"
// CHECK-NOT: "unused"
// CHECK: graph.yield %arg0
graph.entry "checks" ["x", "holds"] -> ["y"] {
^bb0(%x: tensor<4xi64>, %holds: tensor<4xi1>):
  %y = graph.check %x, %holds, "used" : tensor<4xi64>, tensor<4xi1>
  %z = graph.check %x, %holds, "unused" : tensor<4xi64>, tensor<4xi1>
  graph.yield %y : tensor<4xi64>
}
