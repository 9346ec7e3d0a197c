# gradc_sources(VARIABLE folder...) lists the C++ sources in those folders, so that a new file needs no line in CMake.
function(gradc_sources variable)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
