# Provides hwy::hwy: the installed Highway, or else a pinned release.
if(NOT TARGET hwy::hwy)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()
if(TARGET hwy::hwy)
  return()
endif()

set(release 1.4.0)
set(source "${PROJECT_BINARY_DIR}/highway-${release}")
if(NOT EXISTS "${source}/CMakeLists.txt")
  message(STATUS "Highway is not installed; fetching release ${release}")
  # FetchContent would stop on a failed download before we could say what to install.
  file(DOWNLOAD "https://github.com/google/highway/archive/refs/tags/${release}.tar.gz"
       "${source}.tar.gz" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 30)
  list(GET status 0 code)
  if(code EQUAL 0)
    file(SHA256 "${source}.tar.gz" digest)
  endif()
  if(NOT digest STREQUAL "e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c")
    message(FATAL_ERROR
      "lotcast needs Highway 1.0.3 or later, and could not fetch release ${release} intact "
      "(${status}). Install the package libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge).")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${source}.tar.gz" DESTINATION "${PROJECT_BINARY_DIR}")
endif()

set(HWY_ENABLE_CONTRIB OFF CACHE BOOL "")
set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "")
set(HWY_ENABLE_INSTALL OFF CACHE BOOL "")
set(HWY_ENABLE_TESTS OFF CACHE BOOL "")
set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
add_subdirectory("${source}" "${source}-build" EXCLUDE_FROM_ALL)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
