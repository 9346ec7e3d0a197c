cmake_policy(VERSION 3.20...3.25)

# gradc_add_model(TARGET [GRAPH] FILE [STATIC|SHARED|EXECUTABLE] [NAME prefix] [TRIPLE triple] [CPU name...]
#                 [DIMS name=size...] [OPTIONS option...] [DEPENDS target-or-file...])
#
# Makes TARGET the library of the model in FILE, with its C header, its C++ wrapper and, if the project has Fortran, its
# Fortran module. It is built again when the graph, a file of weights or gradc changes.
function(gradc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "STATIC;SHARED;EXECUTABLE" "GRAPH;NAME;TRIPLE" "CPU;DIMS;OPTIONS;DEPENDS")
  set(graph ${ARG_GRAPH} ${ARG_UNPARSED_ARGUMENTS})
  list(LENGTH graph count)
  if(NOT count EQUAL 1)
    message(FATAL_ERROR "gradc_add_model(${target}) needs one graph file, but has '${graph}'")
  endif()
  cmake_path(ABSOLUTE_PATH graph NORMALIZE)
  _gradc_options(options)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.gradc)
  file(MAKE_DIRECTORY ${folder})
  if(ARG_EXECUTABLE)
    _gradc_compile(${folder}/${target} "")
    add_custom_target(${target} ALL DEPENDS ${folder}/${target})
    set_target_properties(${target} PROPERTIES GRADC_EXECUTABLE ${folder}/${target})
  else()
    _gradc_add_library()
  endif()
  # These are for gradc_add_checks, whose command has no such options.
  list(REMOVE_ITEM options --inference --external-weights)
  set_target_properties(${target} PROPERTIES GRADC_GRAPH "${graph}" GRADC_OPTIONS "${options}")
endfunction()

# The functions below read the variables of gradc_add_model.

function(_gradc_options result)
  set(triple ${ARG_TRIPLE})
  if(CMAKE_CROSSCOMPILING AND NOT triple)
    set(triple ${CMAKE_C_COMPILER_TARGET} ${CMAKE_CXX_COMPILER_TARGET} ${CMAKE_LIBRARY_ARCHITECTURE})
    if(NOT triple)
      message(FATAL_ERROR "gradc_add_model(${target}) needs a TRIPLE, since the toolchain names none")
    endif()
    list(GET triple 0 triple)
  endif()
  list(JOIN ARG_CPU "," cpu)
  list(TRANSFORM triple PREPEND --triple=)
  list(TRANSFORM cpu PREPEND --cpu=)
  list(TRANSFORM ARG_NAME PREPEND --name=)
  list(TRANSFORM ARG_DIMS PREPEND --dim=)
  set(${result} ${triple} ${cpu} ${ARG_NAME} ${ARG_DIMS} ${ARG_OPTIONS} PARENT_SCOPE)
endfunction()

# The generated files are named after the model, and a build system must know their names before it starts.
function(_gradc_prefix result)
  if(ARG_NAME)
    if(NOT ARG_NAME MATCHES "^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$")
      message(FATAL_ERROR "gradc_add_model(${target}): NAME takes a letter, then letters, digits and single underscores")
    endif()
    set(${result} ${ARG_NAME} PARENT_SCOPE)
    return()
  endif()
  get_target_property(command gradc::gradc LOCATION)
  execute_process(COMMAND ${command} compile ${graph} ${options} -o unused --print-prefix
                  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} RESULT_VARIABLE status OUTPUT_VARIABLE prefix
                  ERROR_VARIABLE error OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR " ${error} If the build makes this model's files, give gradc_add_model(${target}) a NAME.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${graph})
  set(${result} ${prefix} PARENT_SCOPE)
endfunction()

function(_gradc_compile output others)
  add_custom_command(
    OUTPUT ${output} ${others}
    COMMAND gradc::gradc compile ${graph} ${options} ${ARGN} -o ${output} --depfile ${folder}/model.d
    DEPENDS ${graph} $<TARGET_FILE:gradc::gradc> ${ARG_DEPENDS}
    DEPFILE ${folder}/model.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling the model ${target}"
    VERBATIM)
endfunction()

function(_gradc_add_library)
  _gradc_prefix(prefix)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  list(FILTER languages INCLUDE REGEX "^(C|CXX|Fortran)$")
  set(sources ${folder}/${prefix}.h ${folder}/${prefix}.hpp)
  set(bindings cpp)
  if("Fortran" IN_LIST languages)
    list(APPEND sources ${folder}/${prefix}.f90)
    set(bindings cpp,fortran)
  endif()
  _gradc_compile(${folder}/${prefix}.o "${sources}" --emit object --bindings ${bindings})

  set(kind)
  if(ARG_SHARED)
    set(kind SHARED)
  elseif(ARG_STATIC)
    set(kind STATIC)
  endif()
  add_library(${target} ${kind} ${folder}/${prefix}.o ${sources})
  list(GET languages 0 linker)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ${linker} Fortran_MODULE_DIRECTORY ${folder}
                                             Fortran_PREPROCESS OFF)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${target} PRIVATE m "$<$<PLATFORM_ID:Linux>:pthread;dl>")
endfunction()
