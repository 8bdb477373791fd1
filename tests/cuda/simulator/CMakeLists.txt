# One library under the names of the driver, NVRTC, cuBLASLt and NCCL.
# FRIT_CUDA_PATH=build/simulator makes any program load it.

file(READ hooks.h hooks)
file(READ prelude.h prelude)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hooks.h prelude.h)
file(CONFIGURE OUTPUT prelude_text.h @ONLY
  CONTENT "inline constexpr const char* kPrelude = R\"text(@hooks@@prelude@)text\";\n")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(frit_simulator SHARED ${sources})
target_include_directories(frit_simulator PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_BINARY_DIR}/layers/runtime)
# Kernels find the math functions through this library.
target_link_libraries(frit_simulator PRIVATE ${CMAKE_DL_LIBS} m)
# Only the files that run for each access or element are worth optimizing.
set_source_files_properties(cublas_lt.cpp driver.cpp graphs.cpp machine.cpp module.cpp nccl.cpp nvrtc.cpp
  source.cpp PROPERTIES COMPILE_OPTIONS -O0)

set(folder ${PROJECT_BINARY_DIR}/simulator)
set_target_properties(frit_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libnccl.so.2)
  file(CREATE_LINK libfrit_simulator.so ${folder}/${name} SYMBOLIC)
endforeach()
