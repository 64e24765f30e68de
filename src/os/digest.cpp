#include "os/digest.hpp"

#include "base/text.hpp"
#include "os/library.hpp"

// The one-shot SHA256() first initialises all of OpenSSL, which takes longer than a whole run.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/opensslv.h>
#include <openssl/sha.h>

namespace dlock::os {

namespace {

struct Crypto {
  Library library{cat("libcrypto.so.", OPENSSL_SHLIB_VERSION), "libssl3"};
  DLOCK_IMPORT(SHA256_Init);
  DLOCK_IMPORT(SHA256_Update);
  DLOCK_IMPORT(SHA256_Final);
};

} // namespace

std::string sha256(std::string_view bytes) {
  static const Crypto crypto;
  SHA256_CTX context;
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  crypto.SHA256_Init(&context);
  crypto.SHA256_Update(&context, bytes.data(), bytes.size());
  crypto.SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &context);
  return digest;
}

} // namespace dlock::os
