// RUN: gradc-opt --autodiff --split-input-file %s | FileCheck %s

// The gradients of a value's uses add up, and nothing is built for the other operand.
// CHECK-LABEL: "two_uses"
// CHECK: %[[THROUGH:.*]] = graph.mul %arg2, %arg1
// CHECK-NOT: graph.mul
// CHECK: graph.add %arg2, %[[THROUGH]]
graph.entry "two_uses" ["x", "w", "seed"] -> ["slope"] {
^bb0(%x: tensor<3xf32>, %w: tensor<3xf32>, %seed: tensor<3xf32>):
  %product = graph.mul %x, %w : tensor<3xf32>
  %y = graph.add %product, %x : tensor<3xf32>
  %slope = graph.grad %y, %seed wrt %x : (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  graph.yield %slope : tensor<3xf32>
}

// -----

// CHECK-LABEL: "directions_as_a_matrix"
// CHECK: graph.contract "an,nk->ak" {{.*}} : (tensor<2x2xf32>, tensor<2x5xf32>) -> tensor<2x5xf32>
graph.entry "directions_as_a_matrix" ["x", "w"] -> ["j"] {
^bb0(%x: tensor<5xf32>, %w: tensor<2x5xf32>):
  %y = graph.contract "k,nk->n" %x, %w : (tensor<5xf32>, tensor<2x5xf32>) -> tensor<2xf32>
  %j = graph.jacobian %y wrt %x batch_dims 0 : (tensor<2xf32>, tensor<5xf32>) -> tensor<2x5xf32>
  graph.yield %j : tensor<2x5xf32>
}

// -----

// The weight's gradient is one product over all steps, after a loop that holds only the recurrence.
// CHECK-LABEL: "weight_after_the_loop"
// CHECK: %[[STATES:.*]]:2 = graph.loop 7 reverse false carried 1
// CHECK: %[[SLOPES:.*]]:2 = graph.loop 7 reverse true carried 1
// CHECK: graph.contract
// CHECK-NEXT: graph.yield
// CHECK: graph.contract "ak,an->nk" %[[STATES]]#1, %[[SLOPES]]#1
graph.entry "weight_after_the_loop" ["h", "w"] -> ["slope"] {
^bb0(%h: tensor<4xf32>, %w: tensor<4x4xf32>):
  %end = graph.loop 7 reverse false carried 1 scanned 0 (%h, %w) : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4xf32> {
  ^bb0(%state: tensor<4xf32>, %weight: tensor<4x4xf32>):
    %next = graph.contract "k,nk->n" %state, %weight : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
    graph.yield %next : tensor<4xf32>
  }
  %slope = graph.grad %end, %h wrt %w : (tensor<4xf32>, tensor<4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  graph.yield %slope : tensor<4x4xf32>
}
