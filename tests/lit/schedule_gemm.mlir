// RUN: gradc-opt --fuse --layout --plan --schedule %s | FileCheck %s

// One task, and a short sum whose epilogue stays in registers.
// CHECK-LABEL: graph.entry "small"
// CHECK: #kernel.gemm<tile = [8], panel = 32, block = [16], lanes = 16, packing = none, dot = fma, tasks = 1, epilogue_in_registers = true>
graph.entry "small" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<8x16xf32>, %b: tensor<16x32xf32>):
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<8x16xf32>, tensor<16x32xf32>) -> tensor<8x32xf32>
  graph.yield %y : tensor<8x32xf32>
}

// B runs along the sum, and threads share out the rows first.
// CHECK-LABEL: graph.entry "transposed_b"
// CHECK: #kernel.gemm<{{.*}}packing = transpose, dot = fma, tasks = 80, groups = 2, chunks = 2, prefetch_epilogue = true>
graph.entry "transposed_b" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<256x128xf32>, %b: tensor<128x128xf32>):
  %y = graph.contract "mk,nk->mn" %a, %b : (tensor<256x128xf32>, tensor<128x128xf32>) -> tensor<256x128xf32>
  graph.yield %y : tensor<256x128xf32>
}

// The rows of B's panel lie far apart. There are four tasks for each of 64 cores.
// CHECK-LABEL: graph.entry "sprawling_b"
// CHECK: #kernel.gemm<{{.*}}packing = copy, dot = fma, tasks = 256,
graph.entry "sprawling_b" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<1024x1024xf32>, %b: tensor<1024x1024xf32>):
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  graph.yield %y : tensor<1024x1024xf32>
}

// The sum is taken in blocks that stay in cache.
// CHECK-LABEL: graph.entry "long_sum"
// CHECK: #kernel.gemm<tile = [6], panel = 64, block = [1024],
graph.entry "long_sum" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<64x4096xf32>, %b: tensor<4096x64xf32>):
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<64x4096xf32>, tensor<4096x64xf32>) -> tensor<64x64xf32>
  graph.yield %y : tensor<64x64xf32>
}

// Weights are prefetched, and each thread keeps to its own samples.
// CHECK-LABEL: graph.entry "streamed_weights"
// CHECK: #kernel.gemm<{{.*}}packing = none{{.*}}groups = 2, prefetch_weights = true
graph.state parameter @streamed_weights : tensor<768x768xf32>
graph.entry "streamed_weights" ["a"] -> ["y"] {
^bb0(%a: tensor<128x768xf32>):
  %b = graph.read @streamed_weights : tensor<768x768xf32>
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<128x768xf32>, tensor<768x768xf32>) -> tensor<128x768xf32>
  graph.yield %y : tensor<128x768xf32>
}

// With few samples, each thread keeps to its own columns.
// CHECK-LABEL: graph.entry "few_rows"
// CHECK: #kernel.gemm<{{.*}}tasks = 36, prefetch_weights = true
graph.state parameter @few_rows : tensor<768x768xf32>
graph.entry "few_rows" ["a"] -> ["y"] {
^bb0(%a: tensor<16x768xf32>):
  %b = graph.read @few_rows : tensor<768x768xf32>
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<16x768xf32>, tensor<768x768xf32>) -> tensor<16x768xf32>
  graph.yield %y : tensor<16x768xf32>
}
