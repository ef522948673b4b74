#include "dsl/http_url.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "dsl/listen_address.hpp"
#include "dsl/types.hpp"

namespace weir {
namespace {

std::string without_escapes(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
        absl::ascii_isxdigit(text[at + 2])) {
      std::from_chars(text.data() + at + 1, text.data() + at + 3, byte, 16);
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

bool is_visible(char byte) { return absl::ascii_isgraph(static_cast<unsigned char>(byte)); }

}  // namespace

HttpUrl HttpUrl::parse(std::string_view text) {
  HttpUrl url;
  const std::string scheme = absl::AsciiStrToLower(std::string(text.substr(0, text.find("//") + 2)));
  url.secure = scheme == "https://";
  if (!url.secure && scheme != "http://") throw Failure("the URL must start with http:// or https://");
  text = text.substr(0, text.find('#')).substr(text.find("//") + 2);
  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(authority.size());
  if (std::size_t at = authority.rfind('@'); at != authority.npos) {
    url.credentials = without_escapes(authority.substr(0, at));
    if (url.credentials.find(':') == std::string::npos) url.credentials += ':';
    authority.remove_prefix(at + 1);
  }
  url.authority = authority;
  bool has_port = !authority.ends_with(']') && authority.find(':') != authority.npos;
  auto address = ListenAddress::parse(url.authority + (has_port ? "" : url.secure ? ":443" : ":80"));
  if (!address || address->port == 0 || authority.empty() || authority.front() == ':' ||
      !std::all_of(authority.begin(), authority.end(), is_visible)) {
    throw Failure("the URL has no valid host and port");
  }
  url.host = address->host;
  url.port = address->port;
  if (!text.starts_with('/')) url.target = "/";
  for (char byte : text) {
    url.target +=
        is_visible(byte) ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return url;
}

}  // namespace weir
