#include "runtime/connectors/sources/transcoder.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>

namespace weir {
namespace {

constexpr std::string_view never_utf8 = "\xff";

}  // namespace

Transcoder::Transcoder(void* converter, std::size_t unit) : converter_(converter, iconv_close), unit_(unit) {}

std::optional<Transcoder> Transcoder::of(const Settings& settings) {
  std::string encoding = settings.text("encoding");
  std::string name = absl::AsciiStrToUpper(encoding);
  std::erase(name, '-');
  if (name.empty() || name == "UTF8") return std::nullopt;
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw Failure(fmt::format(R"(unknown encoding "{}"; `iconv --list` names them all)", encoding));
  }
  if (name.starts_with("UTF32") || name.starts_with("UCS4")) return Transcoder(converter, 4);
  return Transcoder(converter, name.starts_with("UTF16") || name.starts_with("UCS2") ? 2 : 1);
}

void Transcoder::convert(std::string_view bytes, Buffer& out) {
  std::string joined;
  if (!incomplete_.empty()) bytes = joined = incomplete_.append(bytes);
  char* in = const_cast<char*>(bytes.data());
  std::size_t in_left = bytes.size();
  while (in_left > 0) {
    std::size_t room = in_left + in_left / 2 + 16;
    char* to = out.extend(room);
    int error = iconv(converter_.get(), &in, &in_left, &to, &room) == std::size_t(-1) ? errno : 0;
    out.resize(out.size() - room);
    if (error == EINVAL) break;
    if (error == EILSEQ) {
      out.append(never_utf8);
      std::size_t step = std::min(unit_, in_left);
      in += step;
      in_left -= step;
    }
  }
  incomplete_ = bytes.substr(bytes.size() - in_left);
}

void Transcoder::finish(Buffer& out) {
  // Some converters hold a letter back in case an accent follows.
  std::size_t room = 16;
  char* to = out.extend(room);
  iconv(converter_.get(), nullptr, nullptr, &to, &room);
  out.resize(out.size() - room);
  if (!incomplete_.empty()) out.append(never_utf8);
  incomplete_.clear();
}

}  // namespace weir
