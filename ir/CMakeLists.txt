file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dialect)
function(generate file generator source)
  set(LLVM_TARGET_DEFINITIONS dialect/${source})
  set(includes EXTRA_INCLUDES ${PROJECT_SOURCE_DIR} ${MLIR_INCLUDE_DIRS})
  mlir_tablegen(dialect/${file}.h.inc -gen-${generator}-decls ${includes})
  mlir_tablegen(dialect/${file}.cpp.inc -gen-${generator}-defs ${includes})
  set(TABLEGEN_OUTPUT ${TABLEGEN_OUTPUT} PARENT_SCOPE)
endfunction()
generate(dialect dialect ops.td)
generate(enums enum base.td)
generate(interfaces op-interface base.td)
generate(ops op ops.td)
add_public_tablegen_target(gradc_tablegen)

gradc_library(gradc_ir SOURCES
  access.cpp
  dialect/dialect.cpp
  dialect/folders.cpp
  dialect/verifiers.cpp
  dialect/views.cpp
  error.cpp
  index.cpp
  kernel_facts.cpp
  loop.cpp
  names.cpp
  origin.cpp
  primitives.cpp
  storage.cpp
  tensor.cpp
)
target_sources(gradc_ir PRIVATE
  entries.cpp
  graph.cpp
  library/attention.cpp
  library/derivatives.cpp
  library/inits.cpp
  library/layers.cpp
  library/losses.cpp
  library/modules.cpp
  library/optimizers.cpp
  library/random.cpp
  library/recurrent.cpp
  library/support/modules.cpp
  optimizer.cpp
  spelling.cpp
)
target_sources(gradc_ir PRIVATE
  decompositions.cpp
  gradients.cpp
  library/activations.cpp
  library/arithmetic.cpp
  library/assembly.cpp
  library/classification.cpp
  library/convolution.cpp
  library/creation.cpp
  library/gradient.cpp
  library/indexing.cpp
  library/logic.cpp
  library/maths.cpp
  library/norms.cpp
  library/pooling.cpp
  library/products.cpp
  library/reductions.cpp
  library/sampling.cpp
  library/sorting.cpp
  library/special.cpp
  library/views.cpp
  library/support/formulas.cpp
  library/support/operands.cpp
  library/support/operators.cpp
)
add_dependencies(gradc_ir gradc_tablegen)
