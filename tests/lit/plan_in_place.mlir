// RUN: gradc-opt --fuse --layout --plan --split-input-file %s | FileCheck %s

// A kernel writes over an operand that dies with it, but not over one that it reads elsewhere too.
// CHECK-LABEL: "in_place"
// CHECK: kernel.nest {{.*}}#kernel.offsets<[0]>
// CHECK: kernel.nest {{.*}}#kernel.offsets<[0]>
// CHECK: graph.reduce
// CHECK: kernel.nest {{.*}}#kernel.offsets<[1024]>
// CHECK: graph.contract
graph.entry "in_place" ["x"] -> ["y"] {
^bb0(%x: tensor<16x16xf32>):
  %product = graph.contract "mk,kn->mn" %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %sums = graph.reduce add %product [1] : tensor<16x16xf32> -> tensor<16xf32>
  %spread = graph.broadcast %sums [0] : tensor<16xf32> -> tensor<16x16xf32>
  %shares = graph.div %product, %spread : tensor<16x16xf32>
  %again = graph.contract "mk,kn->mn" %shares, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %y = graph.contract "mk,kn->mn" %again, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  graph.yield %y : tensor<16x16xf32>
}

// -----

// A smaller tensor takes the middle of a freed place, so that each thread writes where it did before.
// CHECK-LABEL: "centred"
// CHECK: kernel.nest [512, 64] {{.*}}#kernel.offsets<[0]>
// CHECK: kernel.nest [512, 8]
// CHECK: kernel.nest [512, 32] {{.*}}#kernel.offsets<[32768]>
graph.entry "centred" ["x", "a", "b", "c"] -> ["y"] {
^bb0(%x: tensor<512x8xf32>, %a: tensor<8x64xf32>, %b: tensor<64x8xf32>, %c: tensor<8x32xf32>):
  %wide = graph.contract "mk,kn->mn" %x, %a : (tensor<512x8xf32>, tensor<8x64xf32>) -> tensor<512x64xf32>
  %narrow = graph.contract "mk,kn->mn" %wide, %b : (tensor<512x64xf32>, tensor<64x8xf32>) -> tensor<512x8xf32>
  %half = graph.contract "mk,kn->mn" %narrow, %c : (tensor<512x8xf32>, tensor<8x32xf32>) -> tensor<512x32xf32>
  %y = graph.contract "mn,kn->mk" %half, %c : (tensor<512x32xf32>, tensor<8x32xf32>) -> tensor<512x8xf32>
  graph.yield %y : tensor<512x8xf32>
}
