#include "jobs/sha256.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/fail.h"

namespace kilter {

std::string sha256_of(const Path& path) {
  constexpr size_t kPiece = 1 << 20;
  const InputFile file(path);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool good = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  for (uint64_t offset = 0; good && offset < file.size(); offset += kPiece) {
    const std::string piece = file.read(offset, kPiece);
    good = EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1;
  }
  std::array<unsigned char, 32> digest{};
  if (!good || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    fail("OpenSSL could not compute the SHA-256 of {}", path.string());
  }
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace kilter
