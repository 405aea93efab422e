#include "base/sha256.h"

#include <algorithm>
#include <bit>

#include "base/compiler.h"

namespace weft {
namespace {

using Word = std::uint32_t;

/// The first 32 bits of the fractions of the square roots of the first 8 primes.
constexpr std::array<Word, 8> kInitialState{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                            0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

/// The same of the cube roots of the first 64 primes.
constexpr std::array<Word, 64> kRoundConstants{
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

Word big_endian(const std::byte* bytes) {
  return std::to_integer<Word>(bytes[0]) << 24U | std::to_integer<Word>(bytes[1]) << 16U |
         std::to_integer<Word>(bytes[2]) << 8U | std::to_integer<Word>(bytes[3]);
}

void compress(std::array<Word, 8>& state, const std::byte* block) {
  using std::rotr;
  std::array<Word, 64> schedule;
  auto [a, b, c, d, e, f, g, h] = state;
  WEFT_UNROLL(64)
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    if (i < 16) {
      schedule[i] = big_endian(block + 4 * i);
    } else {
      const Word x = schedule[i - 15];
      const Word y = schedule[i - 2];
      schedule[i] = schedule[i - 16] + (rotr(x, 7) ^ rotr(x, 18) ^ (x >> 3U)) + schedule[i - 7] +
                    (rotr(y, 17) ^ rotr(y, 19) ^ (y >> 10U));
    }
    const Word choice = g ^ (e & (f ^ g));
    const Word majority = (a & b) | (c & (a | b));
    const Word t1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choice + kRoundConstants[i] + schedule[i];
    const Word t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority;
    h = g;
    g = f;
    f = e;
    e = d + t1;
    d = c;
    c = b;
    b = a;
    a = t1 + t2;
  }
  const std::array<Word, 8> mixed{a, b, c, d, e, f, g, h};
  for (std::size_t i = 0; i < state.size(); ++i) state[i] += mixed[i];
}

}  // namespace

Sha256::Sha256() : state_(kInitialState) {}

Sha256& Sha256::add(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t held = length_ % kBlockSize;
    const std::size_t taken = std::min(bytes.size(), kBlockSize - held);
    if (taken == kBlockSize) {
      compress(state_, bytes.data());
    } else {
      std::copy_n(bytes.data(), taken, pending_.data() + held);
      if (held + taken == kBlockSize) compress(state_, pending_.data());
    }
    length_ += taken;
    bytes = bytes.subspan(taken);
  }
  return *this;
}

std::string Sha256::hex() const {
  // A one bit, then zeros, then the length in bits as the last 8 bytes of a block.
  std::string padding = "\x80";
  while ((length_ + padding.size() + 8) % kBlockSize != 0) padding += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>((length_ * 8) >> shift);
  Sha256 finished = *this;
  finished.add(padding);

  std::string digits;
  for (const Word word : finished.state_) {
    for (int shift = 28; shift >= 0; shift -= 4)
      digits += "0123456789abcdef"[(word >> shift) & 15U];
  }
  return digits;
}

}  // namespace weft
