// A TLS handshake with a node before CAF dials it. CAF's own connect blocks its network actor for minutes on
// an address that drops packets, and reports every refusal as a mere disconnect.
#pragma once

#include "actors/cluster/certificates.hpp"
#include "dsl/listen_address.hpp"

namespace weir::actors {

/// Throws Failure, with the cause and its cure, unless the node answers soon with this cluster's certificate.
void probe(const ListenAddress& address, const Certificates& certificates);

}  // namespace weir::actors
