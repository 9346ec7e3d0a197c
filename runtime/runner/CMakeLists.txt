# The runner is the `main` of every compiled executable. It is linked here, once, with all that it needs of the C++
# library and zlib, so that `cc model.o runner.o -lm -lpthread` is quick and the result needs only the C library.
add_compile_options(-O2 -ffunction-sections -fdata-sections)

# The compiler shares these, to parse a command's options and guard its files before it compiles.
set(shared files.cpp options.cpp text.cpp check/comparison.cpp check/golden.cpp check/verdicts.cpp)
add_library(gradc_runner_options STATIC ${shared})
target_link_libraries(gradc_runner_options PRIVATE gradc_formats)

gradc_sources(all . check commands profile train)
list(REMOVE_ITEM all ${shared})
add_library(gradc_runner_objects OBJECT ${all} ../core/usable_processors.cpp)

# Every executable holds the runner, so all but its loops over rows and elements is built for size.
list(APPEND all ${shared})
list(REMOVE_ITEM all batches.cpp order.cpp check/comparison.cpp profile/roofline.cpp train/stepper.cpp
     train/trainer.cpp train/validation.cpp)
set_source_files_properties(${all} PROPERTIES COMPILE_OPTIONS -Oz)

set(runner ${PROJECT_BINARY_DIR}/runtime/runner.o)
add_custom_command(
  OUTPUT ${runner}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=bfd -o prelinked.o -T ${CMAKE_CURRENT_SOURCE_DIR}/prelink.ld
          -Wl,--gc-sections,--undefined=main,--force-group-allocation,--build-id=none
          $<TARGET_OBJECTS:gradc_runner_objects> $<TARGET_FILE:gradc_runner_options> $<TARGET_FILE:gradc_formats>
          ${GRADC_MINIZIP} ${GRADC_ZLIB} -l:libstdc++.a -lgcc -lgcc_eh
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=main --keep-global-symbol=gradc_prob* prelinked.o
  COMMAND ${CMAKE_OBJCOPY} --strip-unneeded prelinked.o ${runner}
  DEPENDS gradc_runner_objects $<TARGET_OBJECTS:gradc_runner_objects> gradc_runner_options gradc_formats prelink.ld
  COMMENT "Prelinking runtime/runner.o"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(gradc_runner ALL DEPENDS ${runner})
