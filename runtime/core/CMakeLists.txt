# The core is compiled to bitcode for each architecture. The compiler embeds it, and links it into every model.
set(flags -std=c++20 -O2 -fPIC -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -Wall -Wextra -I${PROJECT_SOURCE_DIR})
set(sources memory.cpp model.cpp pool.cpp state.cpp)

foreach(architecture x86_64 aarch64)
  set(parts)
  foreach(source ${sources})
    set(part ${source}.${architecture}.bc)
    add_custom_command(
      OUTPUT ${part}
      COMMAND ${CMAKE_CXX_COMPILER} --target=${architecture}-linux-gnu ${flags} -MD -MF ${part}.d -c -emit-llvm
              $<$<STREQUAL:${architecture},aarch64>:-mno-outline-atomics> ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${part}
      DEPENDS ${source}
      DEPFILE ${part}.d
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND parts ${part})
  endforeach()
  set(core ${PROJECT_BINARY_DIR}/runtime/core.${architecture}.bc)
  add_custom_command(OUTPUT ${core} COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${parts} -o ${core} DEPENDS ${parts})
  list(APPEND cores ${core})
endforeach()
add_custom_target(gradc_core DEPENDS ${cores})

# The same code, built in the ordinary way for tests and the linter.
add_library(gradc_core_objects STATIC ${sources})
