// RUN: gradc-opt --rematerialize %s | FileCheck %s
// RUN: gradc-opt --rematerialize --optimize=false %s | FileCheck %s --check-prefix=PLAIN

// The last contraction needs `scaled`, which is one product away from `x`, and `x` is kept until then anyway.
// CHECK: graph.contract
// CHECK: graph.contract
// CHECK: %[[AGAIN:.*]] = graph.mul {{.*}}#kernel.rematerialized
// CHECK-NEXT: graph.contract "bi,bo->io" %[[AGAIN]]
// PLAIN-NOT: rematerialized
graph.entry "late" ["x", "w"] -> ["dw"] {
^bb0(%x: tensor<256x64xf32>, %w: tensor<64x64xf32>):
  %two = graph.constant dense<2.0> : tensor<256x64xf32>
  %scaled = graph.mul %x, %two : tensor<256x64xf32>
  %y = graph.contract "bi,io->bo" %scaled, %w : (tensor<256x64xf32>, tensor<64x64xf32>) -> tensor<256x64xf32>
  %back = graph.contract "bo,io->bi" %y, %w : (tensor<256x64xf32>, tensor<64x64xf32>) -> tensor<256x64xf32>
  %dx = graph.mul %back, %x : tensor<256x64xf32>
  %dw = graph.contract "bi,bo->io" %scaled, %dx : (tensor<256x64xf32>, tensor<256x64xf32>) -> tensor<64x64xf32>
  graph.yield %dw : tensor<64x64xf32>
}
