# The ONNX front end, where protobuf and ONNX's schema are installed. Otherwise `load_onnx` throws.
#
# The schema is compiled into libfrit and hidden there, and protobuf's lite runtime registers no
# schemas. So neither can clash with another copy in the process, such as that of `import onnx`.

find_file(FRIT_ONNX_SCHEMA onnx/onnx.proto)
find_package(Protobuf QUIET)
set(folder ${PROJECT_SOURCE_DIR}/src/api/onnx)

if(FRIT_BUILD_ONNX AND FRIT_ONNX_SCHEMA AND Protobuf_FOUND AND Protobuf_PROTOC_EXECUTABLE)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${folder}/absent.cpp)
  set(generated ${PROJECT_BINARY_DIR}/onnx)
  file(MAKE_DIRECTORY ${generated})
  foreach(schema ${FRIT_ONNX_SCHEMA} ${folder}/additions.proto)
    cmake_path(GET schema STEM stem)
    cmake_path(GET schema PARENT_PATH parent)
    # Now and not in the build, so that the lints find the headers too.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
    if(NOT ${generated}/${stem}.pb.cc IS_NEWER_THAN ${schema} OR NOT EXISTS ${generated}/${stem}.pb.cc)
      execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --proto_path=${parent}
        --cpp_out=lite:${generated} ${schema} COMMAND_ERROR_IS_FATAL ANY)
    endif()
    list(APPEND sources ${generated}/${stem}.pb.cc)
  endforeach()
  add_library(frit_onnx OBJECT ${sources})
  target_include_directories(frit_onnx SYSTEM PRIVATE ${generated})
  target_link_libraries(frit_onnx PRIVATE protobuf::libprotobuf-lite)
else()
  message(STATUS "frit: building without ONNX")
  add_library(frit_onnx OBJECT ${folder}/absent.cpp)
endif()
target_link_libraries(frit_onnx PRIVATE frit_api)
target_precompile_headers(frit_onnx REUSE_FROM frit_graph)
