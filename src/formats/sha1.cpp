#include "formats/sha1.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <memory>

#include "base/fail.h"

namespace weft {

std::string sha1(std::initializer_list<Bytes> pieces) {
  const auto check = [](bool succeeded) {
    if (succeeded) return;
    fail(ErrorKind::Unsupported, "OpenSSL cannot compute a SHA-1; check its configuration.");
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), EVP_sha1(), nullptr) == 1);
  for (const Bytes piece : pieces) {
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  }
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);

  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : digest) text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

}  // namespace weft
