# The shell is the `main` of every compiled executable. It is linked here, once, with all that it needs of the C++
# library and zlib, so that `cc model.o shell.o -lm -lpthread` is quick and the result needs only the C library.
add_compile_options(-O2 -ffunction-sections -fdata-sections)
add_subdirectory(formats)

# The compiler shares these, to parse a command's options and guard its files before it compiles.
set(shared files.cpp options.cpp text.cpp check/comparison.cpp check/golden.cpp check/verdicts.cpp)
add_library(gradc_shell_options STATIC ${shared})
target_link_libraries(gradc_shell_options PRIVATE gradc_formats)

gradc_sources(all . check commands profile training)
list(REMOVE_ITEM all ${shared})
add_library(gradc_shell_objects OBJECT ${all} ../core/usable_processors.cpp)

# Every executable holds the shell, so all but its loops over rows and elements is built for size.
list(APPEND all ${shared})
list(REMOVE_ITEM all batches.cpp order.cpp check/comparison.cpp profile/roofline.cpp training/stepper.cpp
     training/trainer.cpp training/validation.cpp)
set_source_files_properties(${all} PROPERTIES COMPILE_OPTIONS -Oz)

set(shell ${PROJECT_BINARY_DIR}/runtime/shell.o)
add_custom_command(
  OUTPUT ${shell}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=bfd -o prelinked.o -T ${CMAKE_CURRENT_SOURCE_DIR}/prelink.ld
          -Wl,--gc-sections,--undefined=main,--force-group-allocation,--build-id=none
          $<TARGET_OBJECTS:gradc_shell_objects> $<TARGET_FILE:gradc_shell_options> $<TARGET_FILE:gradc_formats>
          ${GRADC_MINIZIP} ${GRADC_ZLIB} -l:libstdc++.a -lgcc -lgcc_eh
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=main --keep-global-symbol=gradc_prob* prelinked.o
  COMMAND ${CMAKE_OBJCOPY} --strip-unneeded prelinked.o ${shell}
  DEPENDS gradc_shell_objects $<TARGET_OBJECTS:gradc_shell_objects> gradc_shell_options gradc_formats prelink.ld
  COMMENT "Prelinking runtime/shell.o"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(gradc_shell ALL DEPENDS ${shell})
