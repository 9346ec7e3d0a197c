# find_package(gradc) gives the command gradc::gradc, the C++ library gradc::compiler, and the functions below.
include(${CMAKE_CURRENT_LIST_DIR}/gradcTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/gradcAddModel.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/gradcAddChecks.cmake)
