// RUN: gradc-opt --winograd --split-input-file %s | FileCheck %s

// CHECK-LABEL: "forward"
// The 49 tiles go by groups.
// CHECK: graph.loop 4 {{.*}} {parallel}
// CHECK: graph.contract "abtc,abcf->abtf" {{.*}} -> tensor<6x6x13x128xf32>
// Only a group with an unsafe tile is also convolved directly.
// CHECK: graph.loop 1 {{.*}} {predicated}
// CHECK: graph.contract "tcpqij,fcij->tpqf" {{.*}} -> tensor<13x4x4x128xf32>
// CHECK-NOT: graph.convolve
graph.state parameter @w : tensor<128x128x3x3xf32>
graph.entry "forward" ["x"] -> ["y"] {
^bb0(%x: tensor<1x128x28x28xf32>):
  %w = graph.read @w : tensor<128x128x3x3xf32>
  %y = graph.convolve %x, %w {starts = array<i64: 1, 1>, spacings = array<i64: 1, 1>, strides = array<i64: 1, 1>,
      dilations = array<i64: 1, 1>, groups = 1} : (tensor<1x128x28x28xf32>, tensor<128x128x3x3xf32>) -> tensor<1x128x28x28xf32>
  graph.yield %y : tensor<1x128x28x28xf32>
}

// -----

// With few channels, changing basis costs more than it saves.
// CHECK-LABEL: "forward"
// CHECK: graph.convolve
graph.entry "forward" ["x", "w"] -> ["y"] {
^bb0(%x: tensor<1x8x28x28xf32>, %w: tensor<8x8x3x3xf32>):
  %y = graph.convolve %x, %w {starts = array<i64: 1, 1>, spacings = array<i64: 1, 1>, strides = array<i64: 1, 1>,
      dilations = array<i64: 1, 1>, groups = 1} : (tensor<1x8x28x28xf32>, tensor<8x8x3x3xf32>) -> tensor<1x8x28x28xf32>
  graph.yield %y : tensor<1x8x28x28xf32>
}
