// RUN: gradc-opt --fuse --layout --plan --schedule %s | FileCheck %s

// CHECK-LABEL: graph.entry "scalar"
// CHECK: #kernel.loops<outer = [], inner = [], task = [], tasks = 1>
graph.entry "scalar" ["x"] -> ["y"] {
^bb0(%x: tensor<f32>):
  %y = graph.exp %x : tensor<f32>
  graph.yield %y : tensor<f32>
}

// Four registers at a time, and too little work for threads.
// CHECK-LABEL: graph.entry "small_map"
// CHECK: #kernel.loops<outer = [0], inner = [], vector_axis = 0, width = 64, task = [4], tasks = 1>
graph.entry "small_map" ["x"] -> ["y"] {
^bb0(%x: tensor<256xf32>):
  %y = graph.exp %x : tensor<256xf32>
  graph.yield %y : tensor<256xf32>
}

// CHECK-LABEL: graph.entry "large_map"
// CHECK: width = 64, task = [64], tasks = 256>
graph.entry "large_map" ["x"] -> ["y"] {
^bb0(%x: tensor<1048576xf32>):
  %y = graph.exp %x : tensor<1048576xf32>
  graph.yield %y : tensor<1048576xf32>
}

// CHECK-LABEL: graph.entry "grouped_fibers"
// CHECK: inner = [1], vector_axis = 1{{.*}}group = 16
graph.entry "grouped_fibers" ["x"] -> ["y"] {
^bb0(%x: tensor<64x128xf32>):
  %e = graph.exp %x : tensor<64x128xf32>
  %t = graph.tanh %e : tensor<64x128xf32>
  %s = graph.reduce add %t [1] : tensor<64x128xf32> -> tensor<64xf32>
  %all = graph.broadcast %s [0] : tensor<64xf32> -> tensor<64x128xf32>
  %y = graph.div %t, %all : tensor<64x128xf32>
  graph.yield %y : tensor<64x128xf32>
}

// CHECK-LABEL: graph.entry "prefetched_fibers"
// CHECK: inner = [1], vector_axis = 1{{.*}}prefetch_pass = 0>
graph.entry "prefetched_fibers" ["x"] -> ["y"] {
^bb0(%x: tensor<512x2048xf32>):
  %e = graph.exp %x : tensor<512x2048xf32>
  %t = graph.tanh %e : tensor<512x2048xf32>
  %s = graph.reduce add %t [1] : tensor<512x2048xf32> -> tensor<512xf32>
  %all = graph.broadcast %s [0] : tensor<512xf32> -> tensor<512x2048xf32>
  %y = graph.div %t, %all : tensor<512x2048xf32>
  graph.yield %y : tensor<512x2048xf32>
}

// Vectors run across fibers that are shorter than a vector.
// CHECK-LABEL: graph.entry "short_fibers"
// CHECK: inner = [1], vector_axis = 0{{.*}}transposes_up_to
graph.entry "short_fibers" ["x"] -> ["y"] {
^bb0(%x: tensor<1024x10xf32>):
  %y = graph.reduce add %x [1] : tensor<1024x10xf32> -> tensor<1024xf32>
  graph.yield %y : tensor<1024xf32>
}

// An elementwise kernel is given an inner axis to transpose.
// CHECK-LABEL: graph.entry "transposing_map"
// CHECK: outer = [1], inner = [0], vector_axis = 1{{.*}}transposes_up_to
graph.entry "transposing_map" ["x"] -> ["y"] {
^bb0(%x: tensor<256x128xf32>):
  %y = graph.transpose %x [1, 0] : tensor<256x128xf32> -> tensor<128x256xf32>
  graph.yield %y : tensor<128x256xf32>
}

// Eight rows of a matrix share the loads of a vector.
// CHECK-LABEL: graph.entry "jammed"
// CHECK: jam_axis = 0, jam = 8>
graph.entry "jammed" ["w", "v"] -> ["y"] {
^bb0(%w: tensor<64x4096xf32>, %v: tensor<4096xf32>):
  %all = graph.broadcast %v [1] : tensor<4096xf32> -> tensor<64x4096xf32>
  %p = graph.mul %w, %all : tensor<64x4096xf32>
  %y = graph.reduce add %p [1] : tensor<64x4096xf32> -> tensor<64xf32>
  graph.yield %y : tensor<64xf32>
}

// CHECK-LABEL: graph.entry "window"
// CHECK: vector_axis = 2{{.*}}unrolled = 1>
graph.entry "window" ["x"] -> ["y"] {
^bb0(%x: tensor<32x3x64xf32>):
  %y = graph.reduce max %x [1] : tensor<32x3x64xf32> -> tensor<32x64xf32>
  graph.yield %y : tensor<32x64xf32>
}

// CHECK-LABEL: graph.entry "scatter_across"
// CHECK: interchanged = true>
graph.entry "scatter_across" ["base", "u", "i"] -> ["y"] {
^bb0(%base: tensor<100x64xf32>, %u: tensor<50x64xf32>, %i: tensor<50x64xi64>):
  %y = graph.scatter add %u into %base[%i] [-1, 1] : (tensor<100x64xf32>, tensor<50x64xf32>, tensor<50x64xi64>) -> tensor<100x64xf32>
  graph.yield %y : tensor<100x64xf32>
}

// A small map is shared out if its operand was.
// CHECK-LABEL: graph.entry "follows_threads"
// CHECK: #kernel.gemm
// CHECK: #kernel.loops<{{.*}}tasks = 256>
graph.entry "follows_threads" ["x", "w"] -> ["y"] {
^bb0(%x: tensor<64x256xf32>, %w: tensor<256x256xf32>):
  %z = graph.contract "mk,kn->mn" %x, %w : (tensor<64x256xf32>, tensor<256x256xf32>) -> tensor<64x256xf32>
  %y = graph.slice %z from [0, 1] by [1, 1] : tensor<64x256xf32> -> tensor<64x255xf32>
  graph.yield %y : tensor<64x255xf32>
}

// CHECK-LABEL: graph.entry "the_same_alone"
// CHECK: #kernel.loops<{{.*}}tasks = 1>
graph.entry "the_same_alone" ["z"] -> ["y"] {
^bb0(%z: tensor<64x256xf32>):
  %y = graph.slice %z from [0, 1] by [1, 1] : tensor<64x256xf32> -> tensor<64x255xf32>
  graph.yield %y : tensor<64x255xf32>
}
