# The headers that most files include, parsed once. Each file still includes what it uses.
set(FRIT_COMMON_HEADERS
  <fmt/format.h> <fmt/ranges.h> <algorithm> <array> <atomic> <bit> <chrono> <cmath> <functional>
  <map> <memory> <memory_resource> <mutex> <numeric> <optional> <ranges> <set> <span> <string>
  <unordered_map> <vector>)

# frit_add_layer(NAME what-it-may-include... [PRIVATE libraries...]) builds src/NAME as frit_NAME.
#
# A layer's include folder holds nothing but a link to its sources. So "graph/ir/node.h" is found only
# by the layers that name frit_graph, and an include that points the wrong way fails the build.
function(frit_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /src/api/onnx/) # see Onnx.cmake
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${headers}/${name} SYMBOLIC)

  add_library(frit_${name} OBJECT ${sources})
  target_include_directories(frit_${name} PUBLIC ${headers} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(frit_${name} PUBLIC ${ARGN})
  if(FRIT_LAYERS)
    target_precompile_headers(frit_${name} REUSE_FROM frit_graph)
  else()
    target_precompile_headers(frit_${name} PRIVATE ${FRIT_COMMON_HEADERS})
  endif()
  set(FRIT_LAYERS ${FRIT_LAYERS} frit_${name} PARENT_SCOPE)
endfunction()
