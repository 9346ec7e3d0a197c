# What `cmake --install` copies, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The builder and the compiler as one shared library, so that its users need none of the libraries behind them but MLIR.
add_library(gradc_library SHARED ${PROJECT_BINARY_DIR}/precompiled.cpp)
get_property(layers GLOBAL PROPERTY GRADC_LAYERS)
get_target_property(mlir MLIR LOCATION)
get_target_property(llvm LLVM LOCATION)
target_link_libraries(gradc_library PRIVATE ${layers} INTERFACE ${mlir} ${llvm})
target_include_directories(gradc_library SYSTEM INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/gradc>
                                                          ${LLVM_INCLUDE_DIRS})
target_compile_features(gradc_library INTERFACE cxx_std_20)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
target_link_options(gradc_library PRIVATE -fuse-ld=lld LINKER:--exclude-libs=libz.a:libminizip.a
                    LINKER:--whole-archive ${archives} LINKER:--no-whole-archive)
set_target_properties(gradc_library PROPERTIES OUTPUT_NAME gradc EXPORT_NAME compiler
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(gradc gradc_library PROPERTIES INSTALL_RPATH ${LLVM_LIBRARY_DIR})
install(TARGETS gradc gradc_library EXPORT gradcTargets)

install(DIRECTORY codegen compiler ir passes runtime ${PROJECT_BINARY_DIR}/ir DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradc
        FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/gradc PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs/ TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/gradc)
write_basic_package_version_file(gradcConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(EXPORT gradcTargets NAMESPACE gradc:: DESTINATION ${package})
install(DIRECTORY cmake/package/ DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/gradcConfigVersion.cmake DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gradc project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for tensor graphs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Compiles a neural network, with its gradients and its optimizer, into one small\n\
program or C library that trains and predicts.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# `cc` links models. dpkg-shlibdeps misses LLVM, which it finds through a link in llvm-22-dev.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc, libc6-dev, libllvm22")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS graphviz)
# lld links WebAssembly, and Open MPI is for --distributed, and only the C++ library needs the headers.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, lld-22, libmlir-22-dev, libopenmpi-dev, llvm-22-dev")
include(CPack)
