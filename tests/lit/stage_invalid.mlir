// RUN: gradc-opt %s --verify-stages --split-input-file --verify-diagnostics

module attributes {graph.stage = "autodiff"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{is not expanded}}
  %y = graph.grad %x, %x wrt %x : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "decompose"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{is not decomposed}}
  %y = graph.relu %x : tensor<4x4xf32>
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "fuse"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{must stand in a kernel}}
  %y = graph.exp %x : tensor<4x4xf32>
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "fuse"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{memory of its own}}
  graph.yield %x : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "fuse"} {
graph.state buffer @s : tensor<4x4xf32>
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %s = graph.read @s : tensor<4x4xf32>
  %early = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    // expected-error @below {{a later kernel reads}}
    graph.write %out to @s {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  %y = kernel.nest [4, 4] inner [](%s) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "fuse"} {
graph.state buffer @s : tensor<4x4xf32>
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %s = graph.read @s : tensor<4x4xf32>
  %y = kernel.nest [4, 4] inner [](%s) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.transpose %in [1, 0] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32> -> tensor<4x4xf32>
    // expected-error @below {{its own kernel reads at another point}}
    graph.write %out to @s {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "fuse"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{updates a tensor in place}}
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %zeros = graph.constant dense<0.0> : tensor<4x4xf32>
    %out = graph.insert %zeros into %in at [0, 0] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>, tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "layout"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{needs a vector axis on its kernel}}
    %out = graph.contract "ab,bc->ac" %in, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "layout"} {
graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) {kernel.layouts = #kernel.layouts<<order = [1, 0]>>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  // expected-error @below {{must give row-major tensors}}
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "plan", kernel.state_size = #kernel.state_size<bytes = 128, own_bytes = 64>} {
graph.entry "e" ["x"] -> ["y"] attributes {kernel.arena = #kernel.arena<bytes = 64>} {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{needs an offset for just those}}
  %e = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  %y = kernel.nest [4, 4] inner [](%e) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

// A transpose cannot be written over its operand.
module attributes {graph.stage = "plan", kernel.state_size = #kernel.state_size<bytes = 128, own_bytes = 64>} {
graph.entry "e" ["x"] -> ["y"] attributes {kernel.arena = #kernel.arena<bytes = 64>} {
^bb0(%x: tensor<4x4xf32>):
  %e = kernel.nest [4, 4] inner [](%x) {kernel.offsets = #kernel.offsets<[0]>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  // expected-error @below {{at an offset that is in use}}
  %t = kernel.nest [4, 4] inner [](%e) {kernel.offsets = #kernel.offsets<[0]>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.transpose %in [1, 0] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32> -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  %y = kernel.nest [4, 4] inner [](%t) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}

// -----

module attributes {graph.stage = "plan", kernel.state_size = #kernel.state_size<bytes = 128, own_bytes = 64>} {
graph.state buffer @a : tensor<4x4xf32> {kernel.offsets = #kernel.offsets<[64]>}
// expected-error @below {{at an offset that is in use}}
graph.state buffer @b : tensor<4x4xf32> {kernel.offsets = #kernel.offsets<[64]>}
}

// -----

module attributes {graph.stage = "schedule", kernel.state_size = #kernel.state_size<bytes = 128, own_bytes = 64>} {
graph.entry "e" ["x"] -> ["y"] attributes {kernel.arena = #kernel.arena<bytes = 64>} {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{needs a schedule}}
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}
}
