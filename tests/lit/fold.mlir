// RUN: gradc-opt --simplify %s | FileCheck %s

// CHECK-LABEL: "integers"
// CHECK-NEXT: graph.constant dense<[-2, 2]> : tensor<2xi64>
// CHECK-NEXT: graph.yield
graph.entry "integers" [] -> ["y"] {
  %a = graph.constant dense<[-7, 8]> : tensor<2xi64>
  %b = graph.constant dense<3> : tensor<2xi64>
  %y = graph.div %a, %b : tensor<2xi64>
  graph.yield %y : tensor<2xi64>
}

// What wraps, divides by zero or rounds is left to the generated code.
// CHECK-LABEL: "left_alone"
// CHECK: graph.add {{.*}} tensor<i8>
// CHECK: graph.div
// CHECK: graph.add {{.*}} tensor<f32>
graph.entry "left_alone" [] -> ["wrapped", "divided", "rounded"] {
  %large = graph.constant dense<100> : tensor<i8>
  %zero = graph.constant dense<0> : tensor<i8>
  %tenth = graph.constant dense<0.1> : tensor<f32>
  %wrapped = graph.add %large, %large : tensor<i8>
  %divided = graph.div %large, %zero : tensor<i8>
  %rounded = graph.add %tenth, %tenth : tensor<f32>
  graph.yield %wrapped, %divided, %rounded : tensor<i8>, tensor<i8>, tensor<f32>
}
