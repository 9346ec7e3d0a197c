// RUN: gradc-opt --fuse --layout --split-input-file %s | FileCheck %s

// CHECK: graph.state parameter @w {{.*}}<order = [1, 0], panel = 64>
// CHECK: kernel.nest [8, 128] {{.*}}vector_axis = 1 : i64
graph.state parameter @w : tensor<128x32xf32>
graph.entry "linear" ["x"] -> ["y"] {
^bb0(%x: tensor<8x32xf32>):
  %w = graph.read @w : tensor<128x32xf32>
  %y = graph.contract "bi,oi->bo" %x, %w : (tensor<8x32xf32>, tensor<128x32xf32>) -> tensor<8x128xf32>
  graph.yield %y : tensor<8x128xf32>
}

// -----

// Channels go last for the convolution, and the pooling after it follows. The output stays row-major.
// CHECK: graph.state parameter @filters
// CHECK: kernel.nest [2, 32, 10] {{.*}}<order = [0, 2, 1]>{{.*}}vector_axis = 1 : i64
// CHECK: kernel.nest [2, 32, 5, 2] {{.*}}<order = [0, 2, 1]>
// CHECK: kernel.nest
// CHECK-NOT: order
graph.state parameter @filters : tensor<32x16x3xf32>
graph.entry "convolution" ["x"] -> ["y"] {
^bb0(%x: tensor<2x16x12xf32>):
  %w = graph.read @filters : tensor<32x16x3xf32>
  %patches = graph.window %x along 2 stride 1 dilation 1 : tensor<2x16x12xf32> -> tensor<2x16x10x3xf32>
  %c = graph.contract "ncxk,ock->nox" %patches, %w : (tensor<2x16x10x3xf32>, tensor<32x16x3xf32>) -> tensor<2x32x10xf32>
  %pairs = graph.window %c along 2 stride 2 dilation 1 : tensor<2x32x10xf32> -> tensor<2x32x5x2xf32>
  %pooled = graph.reduce max %pairs [3] : tensor<2x32x5x2xf32> -> tensor<2x32x5xf32>
  %y = graph.slice %pooled from [0, 0, 1] by [1, 1, 1] : tensor<2x32x5xf32> -> tensor<2x32x4xf32>
  graph.yield %y : tensor<2x32x4xf32>
}
