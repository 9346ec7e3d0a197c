// RUN: gradc-opt --fuse --layout --plan --schedule --cpu=znver4 %s | FileCheck %s --check-prefix=AVX512
// RUN: gradc-opt --fuse --layout --plan --schedule --cpu=znver4 --precision=bf16 %s | FileCheck %s --check-prefix=BF16
// RUN: gradc-opt --fuse --layout --plan --schedule --cpu=x86-64-v3 --precision=bf16 %s | FileCheck %s --check-prefix=AVX2
// RUN: gradc-opt --fuse --layout --plan --schedule --cpu=x86-64-v2 %s | FileCheck %s --check-prefix=SSE
// RUN: gradc-opt --fuse --layout --plan --schedule --triple=aarch64-linux-gnu %s | FileCheck %s --check-prefix=NEON
// RUN: gradc-opt --fuse --layout --plan --schedule --triple=wasm32 %s | FileCheck %s --check-prefix=WASM
// RUN: gradc-opt --fuse --layout --plan --schedule --triple=arm-none-eabi --cpu=cortex-m4 %s | FileCheck %s --check-prefix=CORTEX
// RUN: gradc-opt --fuse --layout --plan --schedule --target=cuda %s | FileCheck %s --check-prefix=GPU
// RUN: gradc-opt --fuse --layout --plan --schedule --target=cuda --precision=tf32 %s | FileCheck %s --check-prefix=TF32
// RUN: gradc-opt --fuse --layout --plan --schedule --target=cuda --precision=bf16 %s | FileCheck %s --check-prefix=GPU_BF16

// AVX512: #kernel.gemm<tile = [6], panel = 64, block = [128], lanes = 16, packing = none, dot = fma
// BF16: #kernel.gemm<tile = [6], panel = 64, block = [64], lanes = 16, packing = copy, dot = bf16
// AVX2: #kernel.gemm<tile = [6], panel = 16, block = [128], lanes = 8, packing = none, dot = fma
// SSE: #kernel.gemm<tile = [6], panel = 8, block = [128], lanes = 4,
// NEON: #kernel.gemm<tile = [6], panel = 16, block = [128], lanes = 4,
// WASM: #kernel.gemm<{{.*}}lanes = 4{{.*}}tasks = 1,
// CORTEX: #kernel.gemm<{{.*}}tasks = 1,
// GPU: #kernel.gpu_gemm<rows = 32, columns = 16, depth = 16, dot = fma
// TF32: #kernel.gpu_gemm<rows = 32, columns = 32, depth = 16, dot = tf32
// GPU_BF16: #kernel.gpu_gemm<rows = 32, columns = 32, depth = 32, dot = bf16
graph.entry "product" ["a", "b"] -> ["y"] {
^bb0(%a: tensor<256x128xf32>, %b: tensor<128x256xf32>):
  %y = graph.contract "mk,kn->mn" %a, %b : (tensor<256x128xf32>, tensor<128x256xf32>) -> tensor<256x256xf32>
  graph.yield %y : tensor<256x256xf32>
}
