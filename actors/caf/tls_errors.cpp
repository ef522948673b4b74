#include "actors/caf/tls_errors.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <mutex>

namespace weir::actors {
namespace {

/// OpenSSL's hook is for the whole process, and other threads' sessions are none of our business.
thread_local bool isolating = false;

long after_socket_call(BIO* socket, int operation, const char* /*data*/, std::size_t /*size*/,
                       int /*argument*/, long /*long_argument*/, int result, std::size_t* /*done*/) {
  bool moved_bytes =
      operation == (BIO_CB_READ | BIO_CB_RETURN) || operation == (BIO_CB_WRITE | BIO_CB_RETURN);
  if (moved_bytes && result <= 0 && BIO_should_retry(socket)) ERR_clear_error();
  return result;
}

// A session has its socket only once the handshake starts.
void on_progress(const SSL* session, int event, int /*result*/) {
  if ((event & SSL_CB_HANDSHAKE_START) != 0) BIO_set_callback_ex(SSL_get_rbio(session), after_socket_call);
}

void on_new_session(void* session, void* /*data*/, CRYPTO_EX_DATA* /*all*/, int /*index*/, long /*argument*/,
                    void* /*pointer*/) {
  if (isolating) SSL_set_info_callback(static_cast<SSL*>(session), on_progress);
}

}  // namespace

void isolate_tls_errors_on_this_thread() {
  static std::once_flag hooked;
  std::call_once(hooked, [] { SSL_get_ex_new_index(0, nullptr, on_new_session, nullptr, nullptr); });
  isolating = true;
}

}  // namespace weir::actors
