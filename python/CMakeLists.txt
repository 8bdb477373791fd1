# The module frit._native. In a wheel libfrit lies beside it. Any other build makes the package
# importable from python/ in the build folder, through links to its sources.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(frit_native NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(frit_native PRIVATE frit)
set(package ${CMAKE_CURRENT_BINARY_DIR}/frit)
set_target_properties(frit_native PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  # With RPATH in place of RUNPATH the interpreter's own folders are searched too. Otherwise, under
  # conda, importing frit loads the system's libstdc++, which may be too old for torch.
  target_link_options(frit_native PRIVATE LINKER:--disable-new-dtags)
  # A wheel cannot hold the links of a versioned library.
  set_property(TARGET frit PROPERTY VERSION)
  set_property(TARGET frit PROPERTY SOVERSION)
  install(TARGETS frit frit_native LIBRARY DESTINATION frit COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py frit/*.pyi)
  foreach(entry ${entries} onnx torch)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  # As installing would, this tells torch.compile where to find the backend.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/frit-${PROJECT_VERSION}.dist-info)
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: frit\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nfrit = frit.torch.backend:backend\n")
endif()
