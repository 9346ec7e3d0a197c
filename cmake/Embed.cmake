# gradc_embed(TARGET NAME FILE [PRODUCER]) gives TARGET the bytes of FILE, which the target PRODUCER builds, between the
# symbols NAME and NAME_end.
function(gradc_embed target name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
__asm__(".section .rodata; .balign 16; .globl @name@, @name@_end; @name@: .incbin \"@file@\"; @name@_end:");
]] @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file} SKIP_PRECOMPILE_HEADERS ON)
  add_library(${name} OBJECT ${source})
  if(ARGN)
    add_dependencies(${name} ${ARGN})
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
