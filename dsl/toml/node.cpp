#include "dsl/toml/node.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "dsl/limits.hpp"

namespace weir {

const Node* Node::find(std::string_view member) const {
  auto found = std::find_if(children.begin(), children.end(),
                            [&](const Node& child) { return child.key.value == member; });
  return found == children.end() ? nullptr : &*found;
}

std::string_view Node::description() const {
  switch (kind) {
    case Kind::table: return "a table";
    case Kind::array: return "a list";
    case Kind::string: return "a string";
    case Kind::integer:
    case Kind::floating: return "a number";
    case Kind::boolean: return "a boolean";
    case Kind::time: break;
  }
  return "a date or time";
}

std::string read_job_file(const std::filesystem::path& path) {
  auto fail = [] {
    return Failure(fmt::format("can't read the file: {}", std::generic_category().message(errno)));
  };
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw fail();
  std::string text;
  char block[16384];
  while (text.size() <= limits::job_file_bytes) {
    std::size_t wanted = std::min(sizeof block, limits::job_file_bytes + 1 - text.size());
    std::size_t got = std::fread(block, 1, wanted, file.get());
    if (std::ferror(file.get())) throw fail();
    text.append(block, got);
    if (got < wanted) break;
  }
  return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  while (text.starts_with(mark)) text.remove_prefix(mark.size());
  return text;
}

}  // namespace weir
