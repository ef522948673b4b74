// md5, sha1 and sha256 of a string, in lower-case hexadecimal.
#include <openssl/evp.h>

#include <array>

#include "runtime/expr/kernel.hpp"

namespace weir::expr {
namespace {

Kernel make_digest(const Site& site) {
  const std::shared_ptr<EVP_MD> method(EVP_MD_fetch(nullptr, site.call.function.c_str(), nullptr),
                                       EVP_MD_free);
  const std::shared_ptr<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return row_kernel([method, context](TextWriter& out, Text text) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    if (!method || !context || EVP_DigestInit_ex2(context.get(), method.get(), nullptr) != 1 ||
        EVP_DigestUpdate(context.get(), text.data(), text.size()) != 1 ||
        EVP_DigestFinal_ex(context.get(), digest.data(), &size) != 1) {
      throw Failure("this machine's OpenSSL does not offer the digest");
    }
    char* at = out.room(std::size_t{2} * size);
    for (const unsigned char byte : std::span(digest).first(size)) {
      for (const int nibble : {byte >> 4, byte & 15}) *at++ = "0123456789abcdef"[nibble];
    }
    return out.finish(at);
  });
}

}  // namespace

void add_digest_kernels(KernelTable& table) {
  for (const char* name : {"md5", "sha1", "sha256"}) table.emplace(name, make_digest);
}

}  // namespace weir::expr
