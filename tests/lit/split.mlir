// RUN: gradc-opt --split --split-input-file %s | FileCheck %s

// CHECK-LABEL: "rows_then_total"
// CHECK: %[[ROWS:.*]] = graph.reduce add %arg0 [1] : {{.*}} -> tensor<256xf32>
// CHECK: graph.reduce add %[[ROWS]] [0]
graph.entry "rows_then_total" ["x"] -> ["y"] {
^bb0(%x: tensor<256x768xf32>):
  %y = graph.reduce add %x [0, 1] : tensor<256x768xf32> -> tensor<f32>
  graph.yield %y : tensor<f32>
}

// -----

// CHECK-LABEL: "prime_length"
// CHECK: graph.pad %arg0 {{.*}} with(0xFF800000 : f32)
// CHECK: graph.reduce max {{.*}} [1]
// CHECK: graph.reduce max {{.*}} [0]
graph.entry "prime_length" ["x"] -> ["y"] {
^bb0(%x: tensor<100003xf32>):
  %y = graph.reduce max %x [0] : tensor<100003xf32> -> tensor<f32>
  graph.yield %y : tensor<f32>
}

// -----

// CHECK-LABEL: "rows_stay_whole"
// CHECK: %[[Y:.*]] = graph.reduce add %arg0 [1]
// CHECK-NEXT: graph.yield %[[Y]]
graph.entry "rows_stay_whole" ["x"] -> ["y"] {
^bb0(%x: tensor<64x4096xf32>):
  %y = graph.reduce add %x [1] : tensor<64x4096xf32> -> tensor<64xf32>
  graph.yield %y : tensor<64xf32>
}

// -----

// The result is a single tile, so each of 64 cores gets a part of the sum.
// CHECK-LABEL: "long_product"
// CHECK: %[[PARTS:.*]] = graph.contract "akm,akn->amn" {{.*}} -> tensor<64x8x8xf32>
// CHECK: graph.reduce add %[[PARTS]] [0]
graph.entry "long_product" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<65536x8xf32>, %b: tensor<65536x8xf32>):
  %y = graph.contract "km,kn->mn" %a, %b : (tensor<65536x8xf32>, tensor<65536x8xf32>) -> tensor<8x8xf32>
  graph.yield %y : tensor<8x8xf32>
}

// -----

// A weight's gradient is summed over each half of the samples, unless its parts would be as large as its operands.
// CHECK-LABEL: "by_samples"
// CHECK: graph.contract "akm,akn->amn" {{.*}} -> tensor<2x128x128xf32>
// CHECK: graph.contract "km,kn->mn" {{.*}} -> tensor<512x512xf32>
graph.entry "by_samples" ["a", "b"] -> ["y", "z"] {
^bb0(%a: tensor<512x128xf32>, %b: tensor<128x512xf32>):
  %y = graph.contract "km,kn->mn" %a, %a : (tensor<512x128xf32>, tensor<512x128xf32>) -> tensor<128x128xf32>
  %z = graph.contract "km,kn->mn" %b, %b : (tensor<128x512xf32>, tensor<128x512xf32>) -> tensor<512x512xf32>
  graph.yield %y, %z : tensor<128x128xf32>, tensor<512x512xf32>
}
