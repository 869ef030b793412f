find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
  native/arrays.cpp
  native/balance.cpp
  native/device.cpp
  native/mesh.cpp
  native/module.cpp
  native/options.cpp
  native/sampling.cpp
)
target_include_directories(_core PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(_core PRIVATE ${LOTCAST_WARNINGS})
target_link_libraries(_core PRIVATE lotcast Python::NumPy)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION lotcast COMPONENT python)
else()
  # Beside the sources, so that the package runs from the checkout.
  set_target_properties(_core PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/lotcast")
endif()
