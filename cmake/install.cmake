# What `cmake --install` gives find_package(lotcast).
include(CMakePackageConfigHelpers)
set(folder "${CMAKE_INSTALL_LIBDIR}/cmake/lotcast")

install(TARGETS lotcast EXPORT lotcast-targets)
get_target_property(LOTCAST_FOUND_HIGHWAY hwy::hwy IMPORTED)
if(NOT LOTCAST_FOUND_HIGHWAY)
  # It was built here, so it goes along, out of the way of any other Highway.
  install(TARGETS hwy EXPORT lotcast-targets DESTINATION "${CMAKE_INSTALL_LIBDIR}/lotcast")
endif()
install(DIRECTORY include/lotcast TYPE INCLUDE)
install(EXPORT lotcast-targets NAMESPACE lotcast:: DESTINATION "${folder}")

configure_file(cmake/lotcast-config.cmake.in lotcast-config.cmake @ONLY)
write_basic_package_version_file(lotcast-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/lotcast-config.cmake"
              "${PROJECT_BINARY_DIR}/lotcast-config-version.cmake" DESTINATION "${folder}")
