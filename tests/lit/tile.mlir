// RUN: gradc-opt --tile %s | FileCheck %s

// CHECK-LABEL: "attention"
// CHECK: graph.loop 64 {{.*}} {parallel}
// CHECK: graph.contract "hqe,hke->hqk" {{.*}} -> tensor<1x64x2048xf32>
// CHECK: graph.reduce add
// CHECK: graph.contract "hqk,hke->hqe" {{.*}} -> tensor<1x64x16xf32>
// CHECK-NOT: 2048x2048
graph.entry "attention" ["x"] -> ["y"] {
^bb0(%x: tensor<2x2048x16xf32>):
  %scores = graph.contract "hqe,hke->hqk" %x, %x : (tensor<2x2048x16xf32>, tensor<2x2048x16xf32>) -> tensor<2x2048x2048xf32>
  %sum = graph.reduce add %scores [2] : tensor<2x2048x2048xf32> -> tensor<2x2048xf32>
  %sums = graph.broadcast %sum [0, 1] : tensor<2x2048xf32> -> tensor<2x2048x2048xf32>
  %weights = graph.div %scores, %sums : tensor<2x2048x2048xf32>
  %y = graph.contract "hqk,hke->hqe" %weights, %x : (tensor<2x2048x2048xf32>, tensor<2x2048x16xf32>) -> tensor<2x2048x16xf32>
  graph.yield %y : tensor<2x2048x16xf32>
}

// CHECK-LABEL: "weights_wanted"
// CHECK-NOT: graph.loop
graph.entry "weights_wanted" ["x"] -> ["y", "weights"] {
^bb0(%x: tensor<2x2048x16xf32>):
  %scores = graph.contract "hqe,hke->hqk" %x, %x : (tensor<2x2048x16xf32>, tensor<2x2048x16xf32>) -> tensor<2x2048x2048xf32>
  %sum = graph.reduce add %scores [2] : tensor<2x2048x2048xf32> -> tensor<2x2048xf32>
  %sums = graph.broadcast %sum [0, 1] : tensor<2x2048xf32> -> tensor<2x2048x2048xf32>
  %weights = graph.div %scores, %sums : tensor<2x2048x2048xf32>
  %y = graph.contract "hqk,hke->hqe" %weights, %x : (tensor<2x2048x2048xf32>, tensor<2x2048x16xf32>) -> tensor<2x2048x16xf32>
  graph.yield %y, %weights : tensor<2x2048x16xf32>, tensor<2x2048x2048xf32>
}
