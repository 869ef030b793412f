# Provides the target lotcast_libllama where llama.cpp is installed, under LOTCAST_LLAMA_PREFIX or
# a system prefix. Its own CMake package is not used, since that also demands each ggml back end's
# development files.
set(LOTCAST_LLAMA_PREFIX "" CACHE PATH "Where llama.cpp is installed")
find_path(LLAMA_INCLUDE_DIR llama.h HINTS "${LOTCAST_LLAMA_PREFIX}/include")
find_library(LLAMA_LIBRARY llama HINTS "${LOTCAST_LLAMA_PREFIX}/lib")
if(LLAMA_INCLUDE_DIR AND LLAMA_LIBRARY)
  add_library(lotcast_libllama INTERFACE)
  # After the system's headers: a conda prefix also holds other libraries' headers.
  target_compile_options(lotcast_libllama INTERFACE "SHELL:-idirafter ${LLAMA_INCLUDE_DIR}")
  target_compile_definitions(lotcast_libllama INTERFACE LOTCAST_WITH_LLAMA)
  target_link_libraries(lotcast_libllama INTERFACE "${LLAMA_LIBRARY}")
  # It may need a newer libstdc++ than the compiler's, which it finds at run time.
  target_link_options(lotcast_libllama INTERFACE "LINKER:--allow-shlib-undefined")
endif()
