// RUN: gradc-opt --fuse --split-input-file %s | FileCheck %s

// CHECK-LABEL: "softmax"
// CHECK: kernel.nest [8, 100] inner [1]
// CHECK-NOT: kernel.nest
graph.entry "softmax" ["x"] -> ["y"] {
^bb0(%x: tensor<8x100xf32>):
  %max = graph.reduce max %x [1] : tensor<8x100xf32> -> tensor<8xf32>
  %maxes = graph.broadcast %max [0] : tensor<8xf32> -> tensor<8x100xf32>
  %shifted = graph.sub %x, %maxes : tensor<8x100xf32>
  %exp = graph.exp %shifted : tensor<8x100xf32>
  %sum = graph.reduce add %exp [1] : tensor<8x100xf32> -> tensor<8xf32>
  %sums = graph.broadcast %sum [0] : tensor<8xf32> -> tensor<8x100xf32>
  %y = graph.div %exp, %sums : tensor<8x100xf32>
  graph.yield %y : tensor<8x100xf32>
}

// -----

// Each row needs the sums of all the others.
// CHECK-LABEL: "sum_read_across"
// CHECK: kernel.nest [8, 8] inner [1]
// CHECK: kernel.nest [8, 8] inner []
graph.entry "sum_read_across" ["x"] -> ["y"] {
^bb0(%x: tensor<8x8xf32>):
  %exp = graph.exp %x : tensor<8x8xf32>
  %sum = graph.reduce add %exp [1] : tensor<8x8xf32> -> tensor<8xf32>
  %sums = graph.broadcast %sum [1] : tensor<8xf32> -> tensor<8x8xf32>
  %y = graph.div %exp, %sums : tensor<8x8xf32>
  graph.yield %y : tensor<8x8xf32>
}

// -----

// The update is the epilogue of the weight's gradient, and waits for the check and for the weight's other reader.
// CHECK-LABEL: "update"
// CHECK-DAG: graph.assert
// CHECK-DAG: graph.contract "bo,oi->bi"
// CHECK: graph.contract "bo,bi->oi"
// CHECK-NOT: kernel.nest
// CHECK: graph.write
graph.state parameter @w : tensor<16x32xf32>
graph.entry "update" ["x", "dy", "ok"] -> ["dx"] {
^bb0(%x: tensor<8x32xf32>, %dy: tensor<8x16xf32>, %ok: tensor<i1>):
  %w = graph.read @w : tensor<16x32xf32>
  %dw = graph.contract "bo,bi->oi" %dy, %x : (tensor<8x16xf32>, tensor<8x32xf32>) -> tensor<16x32xf32>
  %new = graph.sub %w, %dw : tensor<16x32xf32>
  graph.write %new to @w : tensor<16x32xf32>
  %dx = graph.contract "bo,oi->bi" %dy, %w : (tensor<8x16xf32>, tensor<16x32xf32>) -> tensor<8x32xf32>
  graph.assert %ok, "not ok" : tensor<i1>
  graph.yield %dx : tensor<8x32xf32>
}

// -----

// Written in place, the transpose would read what it had just written.
// CHECK-LABEL: "transposed_state"
// CHECK: graph.transpose
// CHECK: kernel.nest
// CHECK: graph.write
graph.state buffer @s : tensor<4x4xf32>
graph.entry "transposed_state" [] -> [] {
  %s = graph.read @s : tensor<4x4xf32>
  %t = graph.transpose %s [1, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
  graph.write %t to @s : tensor<4x4xf32>
  graph.yield
}

// -----

// CHECK-LABEL: "costly_once"
// CHECK: graph.exp
// CHECK-NOT: graph.exp
graph.entry "costly_once" ["x"] -> ["y"] {
^bb0(%x: tensor<9xf32>):
  %exp = graph.exp %x : tensor<9xf32>
  %left = graph.slice %exp from [0] by [1] : tensor<9xf32> -> tensor<8xf32>
  %right = graph.slice %exp from [1] by [1] : tensor<9xf32> -> tensor<8xf32>
  %y = graph.add %left, %right : tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}
