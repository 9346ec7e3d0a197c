// RUN: gradc-opt --prepare --cpu=znver4 --precision=bf16 %s | FileCheck %s
// RUN: gradc-opt --prepare --cpu=znver4 %s | FileCheck %s --check-prefix=FLOAT

// Weights that the GEMM will round anyway are kept in bfloat16.
// CHECK: graph.state derived @derived.0 : tensor<128x128xbf16>
// FLOAT-NOT: derived
graph.state parameter @w : tensor<128x128xf32>
graph.entry "forward" ["x"] -> ["y"] {
^bb0(%x: tensor<32x128xf32>):
  %w = graph.read @w : tensor<128x128xf32>
  %y = graph.contract "bi,oi->bo" %x, %w : (tensor<32x128xf32>, tensor<128x128xf32>) -> tensor<32x128xf32>
  graph.yield %y : tensor<32x128xf32>
}
