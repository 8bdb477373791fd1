# The generator of random graphs. tests/fuzz runs its first seeds, and frit_random any others.

find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
add_library(frit_random_graphs OBJECT ${sources})
target_include_directories(frit_random_graphs PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(frit_random_graphs PUBLIC frit_test_support)
target_precompile_headers(frit_random_graphs REUSE_FROM frit_graph)

add_executable(frit_random main.cpp)
target_compile_options(frit_random PRIVATE -O0)
target_link_libraries(frit_random PRIVATE frit_random_graphs frit_test_support ${FRIT_LAYERS})
