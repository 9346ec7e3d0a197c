// RUN: gradc-opt --invariants %s | FileCheck %s

// The loop meets the weights second, and along their other dimension.
// CHECK: %[[TURNED:.*]] = graph.transpose {{.*}} [1, 0]
// CHECK: %[[COPY:.*]] = graph.copy %[[TURNED]]
// CHECK: graph.loop 9 {{.*}}%[[COPY]])
// CHECK: graph.contract "bo,oi->bi"
graph.state parameter @w : tensor<8x8xf32>
graph.entry "gradients" ["x"] -> ["y"] {
^bb0(%x: tensor<4x8xf32>):
  %w = graph.read @w : tensor<8x8xf32>
  %start = graph.contract "bi,io->bo" %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %y = graph.loop 9 reverse true carried 1 scanned 0(%start, %w) : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%h: tensor<4x8xf32>, %same: tensor<8x8xf32>):
    %next = graph.contract "bo,io->bi" %h, %same : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
    graph.yield %next : tensor<4x8xf32>
  }
  graph.yield %y : tensor<4x8xf32>
}
