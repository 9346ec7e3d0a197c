# Each core is compiled to bitcode for each architecture. The compiler embeds them, and links one into every model.
set(flags -std=c++20 -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -Wall -Wextra -I${PROJECT_SOURCE_DIR})
set(portable call.cpp message.cpp model.cpp processor.cpp state.cpp)
set(common ${portable} hosted.cpp ../formats/json_scanner.cpp load.cpp memory.cpp save.cpp)
set(cpu_sources call_table.cpp cpu.cpp pool.cpp usable_processors.cpp)
set(cuda_sources ../cuda/calls.cpp ../cuda/driver.cpp ../cuda/gpu.cpp)
set(wasm32_sources wasm.cpp)
set(x86_64_flags --target=x86_64-linux-gnu -O2 -fPIC)
set(aarch64_flags --target=aarch64-linux-gnu -O2 -fPIC -mno-outline-atomics)
set(thumb_flags --target=thumbv6m-none-eabi -Wno-atomic-alignment -Os -DGRADC_FREESTANDING)
set(wasm32_flags --target=wasm32 -Os -DGRADC_FREESTANDING)
# Every library holds these, and no call of an entry point runs them.
set(built_for_size ../formats/json_scanner.cpp load.cpp save.cpp usable_processors.cpp)
add_custom_target(gradc_core)

function(compile_parts result architecture)
  foreach(source ${ARGN})
    cmake_path(GET source STEM name)
    set(part ${name}.${architecture}.bc)
    set(size)
    if(source IN_LIST built_for_size)
      set(size -Oz)
    endif()
    add_custom_command(
      OUTPUT ${part}
      COMMAND ${CMAKE_CXX_COMPILER} ${${architecture}_flags} ${flags} ${size} -MD -MF ${part}.d -c -emit-llvm
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${part}
      DEPENDS ${source}
      DEPFILE ${part}.d
      VERBATIM)
    list(APPEND parts ${part})
  endforeach()
  set(${result} ${parts} PARENT_SCOPE)
endfunction()

function(link_core name)
  set(core ${PROJECT_BINARY_DIR}/runtime/${name}.bc)
  add_custom_command(OUTPUT ${core} COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${ARGN} -o ${core} DEPENDS ${ARGN})
  target_sources(gradc_core PRIVATE ${core})
  set_property(GLOBAL APPEND PROPERTY GRADC_CORES ${name})
endfunction()

foreach(architecture x86_64 aarch64)
  compile_parts(common_parts ${architecture} ${common})
  foreach(device cpu cuda)
    compile_parts(device_parts ${architecture} ${${device}_sources})
    link_core(${device}_${architecture} ${common_parts} ${device_parts})
  endforeach()
endforeach()
foreach(architecture thumb wasm32)
  compile_parts(all_parts ${architecture} ${portable} cpu.cpp ${${architecture}_sources})
  link_core(cpu_${architecture} ${all_parts})
endforeach()

# The same code, built in the ordinary way for tests and the linter.
add_library(gradc_core_objects STATIC ${common} ${cpu_sources})
add_library(gradc_cuda_core_objects OBJECT EXCLUDE_FROM_ALL ${cuda_sources} ${wasm32_sources})
