# -DWEIR_SANITIZE=address,undefined or thread, as the presets set it. The first finding ends the program.
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
if(NOT WEIR_SANITIZE)
  return()
endif()

add_compile_options(-fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
add_link_options(-fsanitize=${WEIR_SANITIZE})

# Unoptimised, most of a file's compile time is the standard library's headers. Only this build precompiles
# them, so the release build still finds a missing #include.
function(weir_precompile_headers folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(LENGTH sources count)
    if(count GREATER 4)
      target_precompile_headers(${target} PRIVATE
        <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <condition_variable> <deque> <filesystem>
        <functional> <map> <memory> <mutex> <numeric> <optional> <random> <set> <span> <string> <thread>
        <unordered_map> <variant> <vector>)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    weir_precompile_headers("${child}")
  endforeach()
endfunction()
cmake_language(DEFER CALL weir_precompile_headers "${PROJECT_SOURCE_DIR}")
