// RUN: gradc-opt %s --split-input-file --verify-diagnostics

graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<f32>):
  // expected-error @below {{needs a count of at least 1}}
  graph.loop 0 reverse false carried 0 scanned 0 () : () -> () {
    graph.yield
  }
  graph.yield
}

// -----

graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<f32>):
  // expected-error @below {{a yield of each carried value}}
  graph.loop 2 reverse false carried 1 scanned 0 (%x) : (tensor<f32>) -> () {
  ^bb0(%h: tensor<f32>):
    graph.yield
  }
  graph.yield
}

// -----

graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<3xf32>):
  // expected-error @below {{has an operand that does not match its argument}}
  graph.loop 2 reverse false carried 0 scanned 1 (%x) : (tensor<3xf32>) -> () {
  ^bb0(%slice: tensor<f32>):
    graph.yield
  }
  graph.yield
}

// -----

graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<f32>):
  // expected-error @below {{and then its stacked outputs}}
  %y = graph.loop 2 reverse false carried 0 scanned 0 (%x) : (tensor<f32>) -> tensor<f32> {
  ^bb0(%same: tensor<f32>):
    graph.yield %same : tensor<f32>
  }
  graph.yield
}

// -----

graph.state buffer @total : tensor<f32>
graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<f32>):
  graph.loop 2 reverse false carried 0 scanned 0 (%x) : (tensor<f32>) -> () {
  ^bb0(%same: tensor<f32>):
    // expected-error @below {{cannot stand in a loop}}
    graph.write %same to @total : tensor<f32>
    graph.yield
  }
  graph.yield
}

// -----

graph.entry "forward" ["x"] -> [] {
^bb0(%x: tensor<3xf32>):
  // expected-error @below {{those of its input that are not batch dims}}
  %j = graph.jacobian %x wrt %x batch_dims 1 : (tensor<3xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  graph.yield
}
