# Each core is compiled to bitcode for each architecture. The compiler embeds them, and links one into every model.
set(flags -std=c++20 -O2 -fPIC -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -Wall -Wextra -I${PROJECT_SOURCE_DIR})
set(common call.cpp hosted.cpp load.cpp memory.cpp message.cpp model.cpp processor.cpp save.cpp state.cpp)
set(cpu_sources cpu.cpp pool.cpp)
set(cuda_sources ../cuda/calls.cpp ../cuda/driver.cpp ../cuda/gpu.cpp)

foreach(architecture x86_64 aarch64)
  foreach(group common cpu_sources cuda_sources)
    set(${group}_parts)
    foreach(source ${${group}})
      cmake_path(GET source STEM name)
      set(part ${name}.${architecture}.bc)
      add_custom_command(
        OUTPUT ${part}
        COMMAND ${CMAKE_CXX_COMPILER} --target=${architecture}-linux-gnu ${flags} -MD -MF ${part}.d -c -emit-llvm
                $<$<STREQUAL:${architecture},aarch64>:-mno-outline-atomics> ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${part}
        DEPENDS ${source}
        DEPFILE ${part}.d
        COMMAND_EXPAND_LISTS VERBATIM)
      list(APPEND ${group}_parts ${part})
    endforeach()
  endforeach()
  foreach(device cpu cuda)
    set(core ${PROJECT_BINARY_DIR}/runtime/${device}.${architecture}.bc)
    set(parts ${common_parts} ${${device}_sources_parts})
    add_custom_command(OUTPUT ${core} COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${parts} -o ${core} DEPENDS ${parts})
    list(APPEND cores ${core})
  endforeach()
endforeach()
add_custom_target(gradc_core DEPENDS ${cores})

# The same code, built in the ordinary way for tests and the linter.
add_library(gradc_core_objects STATIC ${common} ${cpu_sources})
add_library(gradc_cuda_core_objects OBJECT EXCLUDE_FROM_ALL ${cuda_sources})
