add_subdirectory(core)
add_subdirectory(shell)
add_subdirectory(builder)
add_subdirectory(cuda/simulator)
