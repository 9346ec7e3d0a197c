// RUN: gradc-opt %s --split-input-file --verify-diagnostics

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{needs extents above 1}}
  %y = kernel.nest [4, 4] inner [2](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 5] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{a distinct axis of the same size}}
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4, 2] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{or over all the outer ones}}
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{nothing that goes along them}}
  %y = kernel.nest [4, 4] inner [1](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [0](%x) : (tensor<4x4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{go along just the inner ones}}
    %out = graph.reduce add %in [1] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32> -> tensor<4xf32>
    graph.yield %out : tensor<4xf32>
  }
  graph.yield %y : tensor<4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{must be a root}}
    %out = graph.reduce add %in [1] : tensor<4x4xf32> -> tensor<4xf32>
    graph.yield %out : tensor<4xf32>
  }
  graph.yield %y : tensor<4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    // expected-error @below {{cannot stand in a kernel}}
    %out = graph.softmax %in [1] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{must yield distinct roots}}
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %e = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    %out = graph.neg %e : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %e = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    %t = graph.transpose %e [1, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
    // expected-error @below {{elsewhere than at the point that computes it}}
    %out = graph.neg %t {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %e = graph.exp %in : tensor<4x4xf32>
    // expected-error @below {{must read views of its kernel's operands}}
    %out = graph.contract "ab,bc->ac" %e, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{only one contraction}}
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %other = graph.contract "ab,bc->ac" %in, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %out = graph.contract "ab,bc->ac" %in, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{a scan or a scatter only alone}}
  %y = kernel.nest [4, 4] inner [1](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %e = graph.scan add %in along 1 {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    %out = graph.exp %e {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{needs a vector axis}}
  %y = kernel.nest [4, 4] inner [](%x) {vector_axis = 0 : i64} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{a GEMM's schedule}}
  %y = kernel.nest [4, 4] inner [](%x) {schedule = #kernel.gpu_loops<blocks = 1>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.contract "ab,bc->ac" %in, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{a permutation}}
  %y = kernel.nest [4, 4] inner [](%x) {kernel.layouts = #kernel.layouts<<order = [0, 0]>>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{a panel that divides}}
  %y = kernel.nest [4, 4] inner [](%x) {kernel.layouts = #kernel.layouts<<order = [0, 1], panel = 3>>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{cannot have this kernel.offsets}}
  %y = kernel.nest [4, 4] inner [](%x) {kernel.offsets = #kernel.offsets<[8]>} : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %out = graph.exp %in {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{cannot have this kernel.axes}}
  %y = graph.exp %x {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32>
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> ["y"] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{cannot hold a reduction beside a contraction}}
  %y = kernel.nest [4, 4] inner [](%x) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%in: tensor<4x4xf32>):
    %c = graph.contract "mk,kn->mn" %in, %in {kernel.axes = #kernel.axes<[0, 1]>} : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %out = graph.reduce add %c [] {kernel.axes = #kernel.axes<[0, 1]>} : tensor<4x4xf32> -> tensor<4x4xf32>
    graph.yield %out : tensor<4x4xf32>
  }
  graph.yield %y : tensor<4x4xf32>
}

// -----

graph.entry "e" ["x"] -> [] {
^bb0(%x: tensor<4xi1>):
  // expected-error @below {{must be 0D tensor}}
  graph.assert %x, "no" : tensor<4xi1>
  graph.yield
}
