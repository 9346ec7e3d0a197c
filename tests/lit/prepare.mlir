// RUN: gradc-opt --prepare %s | FileCheck %s

// The root of the variance is kept. That of the total is not, since each call changes it.
// CHECK: graph.state derived @derived.0
// CHECK-NOT: derived.1
// CHECK: graph.entry "forward"
// CHECK: graph.read @derived.0
// CHECK: %[[TOTAL:.*]] = graph.read @total
// CHECK: graph.sqrt %[[TOTAL]]
// CHECK: graph.entry "prepare"
// CHECK: %[[ROOT:.*]] = graph.sqrt
// CHECK: graph.write %[[ROOT]] to @derived.0
graph.state buffer @variance : tensor<4xf32>
graph.state buffer @total : tensor<4xf32>
graph.entry "forward" ["x"] -> ["y"] {
^bb0(%x: tensor<4xf32>):
  %variance = graph.read @variance : tensor<4xf32>
  %deviation = graph.sqrt %variance : tensor<4xf32>
  %y = graph.div %x, %deviation : tensor<4xf32>
  %total = graph.read @total : tensor<4xf32>
  %root = graph.sqrt %total : tensor<4xf32>
  %next = graph.add %root, %y : tensor<4xf32>
  graph.write %next to @total : tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}
