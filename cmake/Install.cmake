# `cmake --install build` gives find_package(frit) and the target frit::frit. The public headers
# include no other library's, so the package depends on no other package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(FRIT_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/frit)

# The installed library still finds a TBB or a SLEEF that lies outside the system's folders.
set_target_properties(frit PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS frit EXPORT frit)
install(DIRECTORY include/frit TYPE INCLUDE)
install(EXPORT frit NAMESPACE frit:: FILE fritConfig.cmake DESTINATION ${FRIT_PACKAGE_DIR})
write_basic_package_version_file(fritConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fritConfigVersion.cmake DESTINATION ${FRIT_PACKAGE_DIR})
install(FILES LICENSE TYPE DOC)

if(FRIT_BUILD_TESTS)
  add_test(NAME Package.BuildsAndRunsTheReadmeExample
    COMMAND ${PROJECT_SOURCE_DIR}/tests/package/run.sh install ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.BuildsAndRunsTheReadmeExample PROPERTIES
    ENVIRONMENT "CMAKE=${CMAKE_COMMAND};CMAKE_GENERATOR=${CMAKE_GENERATOR};CXX=${CMAKE_CXX_COMPILER}")
  add_test(NAME Package.ExportsOnlyThePublicApi
    COMMAND ${PROJECT_SOURCE_DIR}/tests/package/exports.sh $<TARGET_FILE:frit>)
endif()
