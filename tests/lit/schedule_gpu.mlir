// RUN: gradc-opt --fuse --layout --plan --schedule --target=cuda %s | FileCheck %s

// CHECK-LABEL: graph.entry "halves"
// CHECK: #kernel.gpu_gemm<{{.*}}depth = 32, dot = f16
graph.entry "halves" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<256x64xf16>, %b: tensor<64x256xf16>):
  %wa = graph.cast %a : tensor<256x64xf16> -> tensor<256x64xf32>
  %wb = graph.cast %b : tensor<64x256xf16> -> tensor<64x256xf32>
  %y = graph.contract "mk,kn->mn" %wa, %wb : (tensor<256x64xf32>, tensor<64x256xf32>) -> tensor<256x256xf32>
  graph.yield %y : tensor<256x256xf32>
}

// CHECK-LABEL: graph.entry "transposing_map"
// CHECK: #kernel.gpu_transpose<written = 1, read = 0, loads = [0], blocks = 32>
graph.entry "transposing_map" ["x"] -> ["y"] {
^bb0(%x: tensor<256x128xf32>):
  %y = graph.transpose %x [1, 0] : tensor<256x128xf32> -> tensor<128x256xf32>
  graph.yield %y : tensor<128x256xf32>
}

// CHECK-LABEL: graph.entry "resident_fibers"
// CHECK: #kernel.gpu_loops<fast_axis = 1, width = 4, team = 128, resident = true, blocks = 256>
graph.entry "resident_fibers" ["x"] -> ["y"] {
^bb0(%x: tensor<512x1024xf32>):
  %e = graph.exp %x : tensor<512x1024xf32>
  %t = graph.tanh %e : tensor<512x1024xf32>
  %s = graph.reduce add %t [1] : tensor<512x1024xf32> -> tensor<512xf32>
  %all = graph.broadcast %s [0] : tensor<512xf32> -> tensor<512x1024xf32>
  %y = graph.div %t, %all : tensor<512x1024xf32>
  graph.yield %y : tensor<512x1024xf32>
}

// CHECK-LABEL: graph.entry "long_fibers"
// CHECK: #kernel.gpu_loops<fast_axis = 1, width = 4, team = 256, blocks = 64>
graph.entry "long_fibers" ["x"] -> ["y"] {
^bb0(%x: tensor<64x16384xf32>):
  %e = graph.exp %x : tensor<64x16384xf32>
  %t = graph.tanh %e : tensor<64x16384xf32>
  %s = graph.reduce add %t [1] : tensor<64x16384xf32> -> tensor<64xf32>
  %all = graph.broadcast %s [0] : tensor<64xf32> -> tensor<64x16384xf32>
  %y = graph.div %t, %all : tensor<64x16384xf32>
  graph.yield %y : tensor<64x16384xf32>
}

// Neighbouring threads take neighbouring fibers.
// CHECK-LABEL: graph.entry "columns"
// CHECK: kernel.nest [512, 256] inner [0]
// CHECK: #kernel.gpu_loops<fast_axis = 1, width = 4, team = 32, blocks = 8>
graph.entry "columns" ["x"] -> ["y"] {
^bb0(%x: tensor<512x256xf32>):
  %y = graph.reduce add %x [0] : tensor<512x256xf32> -> tensor<256xf32>
  graph.yield %y : tensor<256xf32>
}

// It needs a launch after the copy of its base.
// CHECK-LABEL: graph.entry "scatter"
// CHECK: #kernel.launch<0, side_by_side>
// CHECK: #kernel.launch<1, side_by_side>{{.*}}owners = 32
graph.entry "scatter" ["base", "u", "i"] -> ["y"] {
^bb0(%base: tensor<100x64xf32>, %u: tensor<50x64xf32>, %i: tensor<50x64xi64>):
  %y = graph.scatter add %u into %base[%i] [-1, 1] : (tensor<100x64xf32>, tensor<50x64xf32>, tensor<50x64xi64>) -> tensor<100x64xf32>
  graph.yield %y : tensor<100x64xf32>
}

// CHECK-LABEL: graph.entry "independent"
// CHECK: #kernel.launch<0, side_by_side>
// CHECK: #kernel.launch<0, side_by_side>
graph.entry "independent" ["a", "b"] -> ["y", "z"] {
^bb0(%a: tensor<65536xf32>, %b: tensor<32768xf32>):
  %y = graph.exp %a : tensor<65536xf32>
  %z = graph.exp %b : tensor<32768xf32>
  graph.yield %y, %z : tensor<65536xf32>, tensor<32768xf32>
}

// CHECK-LABEL: graph.entry "tiny_chain"
// CHECK: #kernel.launch<0, one_block>
// CHECK: #kernel.launch<0, one_block>
graph.entry "tiny_chain" ["x"] -> ["y"] {
^bb0(%x: tensor<64xf32>):
  %e = graph.exp %x : tensor<64xf32>
  %s = graph.reduce add %e [0] : tensor<64xf32> -> tensor<f32>
  %all = graph.broadcast %s [] : tensor<f32> -> tensor<32xf32>
  %y = graph.exp %all : tensor<32xf32>
  graph.yield %y : tensor<32xf32>
}

// CHECK-LABEL: graph.entry "tiny_loop"
// CHECK: graph.loop 9 {{.*}}#kernel.launch<0, one_block>
graph.entry "tiny_loop" ["x"] -> ["y"] {
^bb0(%x: tensor<64xf32>):
  %y = graph.loop 9 reverse false carried 1 scanned 0(%x) : (tensor<64xf32>) -> tensor<64xf32> {
  ^bb0(%h: tensor<64xf32>):
    %next = graph.tanh %h : tensor<64xf32>
    graph.yield %next : tensor<64xf32>
  }
  graph.yield %y : tensor<64xf32>
}

// The host runs the loop, and launches its kernel at each step.
// CHECK-LABEL: graph.entry "large_loop"
// CHECK: kernel.nest {{.*}}#kernel.launch<0, side_by_side>
graph.entry "large_loop" ["x"] -> ["y"] {
^bb0(%x: tensor<1048576xf32>):
  %y = graph.loop 9 reverse false carried 1 scanned 0(%x) : (tensor<1048576xf32>) -> tensor<1048576xf32> {
  ^bb0(%h: tensor<1048576xf32>):
    %next = graph.tanh %h : tensor<1048576xf32>
    graph.yield %next : tensor<1048576xf32>
  }
  graph.yield %y : tensor<1048576xf32>
}

// CHECK-LABEL: graph.entry "parallel_loop"
// CHECK: graph.loop 16 {{.*}}#kernel.launch<0, steps>
graph.entry "parallel_loop" ["x"] -> ["y"] {
^bb0(%x: tensor<16x64xf32>):
  %y = graph.loop 16 reverse false carried 0 scanned 1(%x) {parallel} : (tensor<16x64xf32>) -> tensor<16x64xf32> {
  ^bb0(%h: tensor<64xf32>):
    %next = graph.tanh %h : tensor<64xf32>
    graph.yield %next : tensor<64xf32>
  }
  graph.yield %y : tensor<16x64xf32>
}
