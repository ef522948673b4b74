find_package(CLI11 REQUIRED)

# The page's files become string literals. Editing one configures again.
file(GLOB page CONFIGURE_DEPENDS admin/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
foreach(file IN LISTS page)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" content)
  string(APPEND page_cases "  if (name == \"${name}\") return R\"weir_page(${content})weir_page\";\n")
endforeach()
configure_file(admin/page_files.cpp.in page_files.cpp @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(weir_cli STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
target_compile_definitions(weir_cli PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
target_link_libraries(weir_cli PUBLIC weir_actors PRIVATE CLI11::CLI11 absl::strings PkgConfig::xxhash)
# No row passes through this layer, so it is built for a quick compile.
target_compile_options(weir_cli PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(weir main.cpp)
# The library leaves the allocator to its host, and a sanitizer brings its own.
option(WEIR_WITH_JEMALLOC "Link the command with jemalloc" ON)
if(WEIR_WITH_JEMALLOC AND NOT WEIR_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(weir PRIVATE PkgConfig::jemalloc)
endif()
target_link_libraries(weir PRIVATE weir_cli)
set_target_properties(weir PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
