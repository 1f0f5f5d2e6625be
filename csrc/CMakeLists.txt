cmake_minimum_required(VERSION 3.20)
project(nnedge C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

set(CMAKE_C_STANDARD 11)  # the sources are C99, but MSVC takes `restrict` only as C11
set(CMAKE_C_VISIBILITY_PRESET hidden)
if(MSVC)
  add_compile_options(/W3)
else()
  add_compile_options(-Wall -Wextra -Wvla -fno-math-errno)  # MSVC has no variable-length arrays
  link_libraries(m)
endif()
include_directories(core host)

# Every header directly in core/ or host/ is public: Python sees all that it declares.
file(GLOB headers CONFIGURE_DEPENDS core/*.h host/*.h)
file(GLOB sources CONFIGURE_DEPENDS core/*.c host/*.c host/vector/*.c)

add_custom_command(
  OUTPUT binding.c
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/python/binding.py binding.c ${headers}
  DEPENDS python/binding.py ${headers})
if(NOT MSVC)
  set_source_files_properties(binding.c PROPERTIES COMPILE_OPTIONS "-O1;-Wno-unused-parameter")
endif()
python_add_library(_kernel MODULE USE_SABI 3.11 WITH_SOABI binding.c ${sources})
python_add_library(_row MODULE USE_SABI 3.11 WITH_SOABI python/row.c host/nn_mlp.c)

install(TARGETS _kernel _row DESTINATION nnedge)
install(DIRECTORY core/ DESTINATION nnedge/csrc)  # for `nnedge export`
