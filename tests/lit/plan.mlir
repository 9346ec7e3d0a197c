// RUN: gradc-opt --fuse --layout --plan --optimize=false %s | FileCheck %s

// CHECK: module attributes {{.*}}#kernel.state_size<bytes = 192, own_bytes = 64>
// CHECK: graph.state buffer @a {{.*}}#kernel.offsets<[64]>
// CHECK: graph.state buffer @b {{.*}}#kernel.offsets<[128]>
graph.state buffer @a : tensor<3xf32>
graph.state buffer @b : tensor<3xf32>

// The third tensor takes the place of the first, and the last is the caller's.
// CHECK: graph.entry "chain" {{.*}}#kernel.arena<bytes = 512>
// CHECK: kernel.nest {{.*}}#kernel.offsets<[0]>
// CHECK: kernel.nest {{.*}}#kernel.offsets<[256]>
// CHECK: kernel.nest {{.*}}#kernel.offsets<[0]>
// CHECK-NOT: offset
graph.entry "chain" ["x"] -> ["y"] {
^bb0(%x: tensor<64xf32>):
  %first = graph.exp %x : tensor<64xf32>
  %second = graph.exp %first : tensor<64xf32>
  %third = graph.exp %second : tensor<64xf32>
  %y = graph.exp %third : tensor<64xf32>
  graph.yield %y : tensor<64xf32>
}
