#include "runtime/connectors/sinks/http_response.hpp"

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "dsl/limits.hpp"

namespace weir {
namespace {

namespace http = boost::beast::http;
using Parser = http::response_parser<http::string_body>;

/// Feeds the parser until it has a whole message, leaving what follows in `unread`.
void parse(Parser& parser, std::string& unread, ClientConnection& connection,
           const ClientConnection::Wait& wait) {
  while (!parser.is_done()) {
    boost::beast::error_code error = http::error::need_more;
    if (!unread.empty()) unread.erase(0, parser.put(boost::asio::buffer(unread), error));
    if (!error) continue;
    if (error != http::error::need_more || unread.size() > limits::mebibyte) {
      throw Unreachable("the answer is not HTTP: " + error.message());
    }
    std::array<char, 16 << 10> room;  // NOLINT(*-member-init)
    std::size_t got = connection.receive(room, wait);
    if (got == 0) throw Unreachable("the server closed the connection without an answer");
    unread.append(room.data(), got);
  }
}

}  // namespace

HttpAnswer read_http_answer(ClientConnection& connection, const ClientConnection::Wait& wait) {
  for (std::string unread;;) {
    Parser parser;
    parser.header_limit(64 << 10);
    try {
      parse(parser, unread, connection, wait);
    } catch (const Unreachable&) {
      // The status stands, whatever became of the body.
      if (!parser.is_header_done()) throw;
    }
    const auto& message = parser.get();
    if (message.result_int() < 200) continue;
    return {message.result_int(), message.body(), message[http::field::retry_after],
            parser.is_done() && parser.keep_alive() && unread.empty()};
  }
}

}  // namespace weir
