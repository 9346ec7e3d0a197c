// RUN: gradc-opt --fuse --layout --plan --optimize=false %s | FileCheck %s

// CHECK: module attributes {graph.bytes = 192 : i64, graph.own_bytes = 64 : i64}
// CHECK: graph.state buffer @a {{.*}} {offset = 64 : i64}
// CHECK: graph.state buffer @b {{.*}} {offset = 128 : i64}
graph.state buffer @a : tensor<3xf32>
graph.state buffer @b : tensor<3xf32>

// The third tensor takes the place of the first, and the last is the caller's.
// CHECK: graph.entry "chain" {{.*}} {graph.bytes = 512 : i64}
// CHECK: graph.kernel {{.*}} {offset.0 = 0 : i64}
// CHECK: graph.kernel {{.*}} {offset.0 = 256 : i64}
// CHECK: graph.kernel {{.*}} {offset.0 = 0 : i64}
// CHECK-NOT: offset
graph.entry "chain" ["x"] -> ["y"] {
^bb0(%x: tensor<64xf32>):
  %first = graph.exp %x : tensor<64xf32>
  %second = graph.exp %first : tensor<64xf32>
  %third = graph.exp %second : tensor<64xf32>
  %y = graph.exp %third : tensor<64xf32>
  graph.yield %y : tensor<64xf32>
}
