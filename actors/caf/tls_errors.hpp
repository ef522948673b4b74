// CAF asks SSL_get_error without first clearing its thread's error queue. So the error that one broken or
// refused connection leaves there makes the next healthy connection that must wait for bytes look broken too.
#pragma once

namespace weir::actors {

/// Each TLS session that this thread makes from now on clears the queue whenever its socket must wait.
void isolate_tls_errors_on_this_thread();

}  // namespace weir::actors
