add_library(lotcast_bindings OBJECT
  native/arrays.cpp
  native/balance.cpp
  native/device.cpp
  native/tensors.cpp
  native/mesh.cpp
  native/options.cpp
  native/sampling.cpp
  native/values.cpp
)
# DLPack's own header, from its maintainers' Python package or else from torch. Debian's is too old.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
                OUTPUT_VARIABLE python_path)
find_file(LOTCAST_DLPACK_HEADER dlpack.h REQUIRED NO_DEFAULT_PATH NO_CACHE PATHS ${python_path}
          PATH_SUFFIXES tvm_ffi/include/dlpack torch/include/ATen)
configure_file("${LOTCAST_DLPACK_HEADER}" include/dlpack/dlpack.h COPYONLY)
target_include_directories(lotcast_bindings SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")

nanobind_build_library(nanobind-static AS_SYSINCLUDE)
target_include_directories(lotcast_bindings PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(lotcast_bindings PRIVATE ${LOTCAST_WARNINGS})
target_link_libraries(lotcast_bindings PRIVATE lotcast nanobind-static Python::NumPy)
set_target_properties(lotcast_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden
                      UNITY_BUILD ${LOTCAST_UNITY})

# The tests make a second module, which runs the GPU's kernels on a stand-in.
function(lotcast_module name folder)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
                      "${PROJECT_SOURCE_DIR}/python/native/module.cpp")
  target_link_libraries(${name} PRIVATE lotcast_bindings lotcast)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${folder}")
endfunction()

if(SKBUILD)
  lotcast_module(_core "${CMAKE_CURRENT_BINARY_DIR}")
  install(TARGETS _core LIBRARY DESTINATION lotcast COMPONENT python)
  # A wheel must run where Highway is not installed, so a shared one goes beside the module.
  get_target_property(kind hwy::hwy TYPE)
  if(kind STREQUAL SHARED_LIBRARY)
    install(CODE "file(REAL_PATH $<TARGET_FILE:hwy::hwy> library)
                  file(INSTALL \${library} DESTINATION \${CMAKE_INSTALL_PREFIX}/lotcast
                       RENAME $<TARGET_SONAME_FILE_NAME:hwy::hwy> TYPE FILE)" COMPONENT python)
    set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
  endif()
else()
  # Beside the sources, so that the package runs from the checkout.
  lotcast_module(_core "${CMAKE_CURRENT_SOURCE_DIR}/lotcast")
  add_custom_target(check_stubs ALL DEPENDS _core COMMENT "Checking the keywords in _calls.pyi"
                    COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}"
                            "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/scripts/write_stubs.py" --check)
endif()
