add_executable(example_sample sample.cpp)
target_link_libraries(example_sample PRIVATE lotcast::lotcast)
add_test(NAME example_sample COMMAND example_sample)

if(TARGET lotcast_libllama)
  add_executable(llama_generate llama_generate.cpp)
  target_link_libraries(llama_generate PRIVATE lotcast::lotcast lotcast_libllama)
endif()
