// Holds each function of a backend against its twin, at every length and alignment.
#include <algorithm>
#include <limits>
#include <random>

#include "checks.h"
#include "core/utf8.h"

namespace tokenloom {
namespace {

// Code points on both sides of each place where a form of text changes.
constexpr u32 kEdges[] = {0,      0x3F,   0x40,   0x7F,    0x80,    0xFF,    0x100,
                          0x7FF,  0x800,  0x7FFF, 0x8000,  0xD7FF,  0xD800,  0xDFFF,
                          0xE000, 0xFFFE, 0xFFFF, 0x10000, 0x10041, 0x1D800, 0x10FFFF};
constexpr u32 kCeilings[] = {0x80, 0x100, 0x800, 0xD800, 0x10000, kCodePoints};
constexpr u8 kUntouched = 0xA5;

class Random {
 public:
  u64 bits() { return engine_(); }
  u32 below(u32 limit) { return bits() % limit; }

  // Each call has a mix of its own, so that both pure runs and lone strangers come up.
  template <class Unit>
  std::vector<Unit> units(size_t count) {
    const u32 usual = ceiling(), rarity = 1 << below(8);
    std::vector<Unit> units(count);
    for (Unit& unit : units) {
      const u32 code = below(rarity) ? below(usual)
                       : below(2)    ? below(ceiling())
                                     : kEdges[below(std::size(kEdges))];
      unit = code & std::numeric_limits<Unit>::max();
    }
    return units;
  }

 private:
  u32 ceiling() { return kCeilings[below(std::size(kCeilings))]; }

  std::mt19937_64 engine_{1};
};

void expect(bool condition, const char* fault, const char* function, size_t length, size_t offset) {
  if (condition) return;
  throw std::runtime_error(std::string(function) + " " + fault + " at length " +
                           std::to_string(length) + " and offset " + std::to_string(offset));
}

template <class T>
std::vector<T> untouched(size_t count) {
  std::vector<T> items(count);
  std::memset(items.data(), kUntouched, count * sizeof(T));
  return items;
}

template <class T>
bool untouched_from(const std::vector<T>& items, size_t first) {
  return std::ranges::all_of(std::as_bytes(std::span(items).subspan(first)),
                             [](std::byte byte) { return byte == std::byte{kUntouched}; });
}

// `beyond_ascii` is the class of all that is not ASCII, or kNone for a random one each.
Tables random_classes(Random& random, u32 beyond_ascii) {
  constexpr u32 kAsciiBlocks = 2;
  // Equal blocks are stored once.
  const u32 other_blocks = beyond_ascii == kNone ? 61 : 1;
  std::string values((kAsciiBlocks + other_blocks) * 64, 0);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = i < 128 || beyond_ascii == kNone ? random.below(16) : beyond_ascii;
  }
  std::string blocks(kCodePoints / 64 * sizeof(u16), 0);
  for (u32 i = 0; i < kCodePoints / 64; ++i) {
    store<u16>(&blocks[2 * i], i < kAsciiBlocks ? i : kAsciiBlocks + random.below(other_blocks));
  }
  return Tables({{"beyond_ascii", beyond_ascii}}, {{"blocks", blocks}, {"values", values}});
}

void compare_classify(const Backend& tested, const Backend& twin, u32 beyond_ascii) {
  Random random;
  const Tables tables = random_classes(random, beyond_ascii);
  const ClassTable table{Section(tables)};
  for (u32 size = 0; size <= 200; ++size) {
    for (u32 offset = 0; offset < 64; ++offset) {
      // Text goes on at both ends, so either may lie inside a character.
      std::vector<u8> text(4 * (offset + size + kPadding));
      u8* end = text.data();
      for (const u32 code : random.units<u32>(text.size() / 4)) end = write_char(end, code);
      const size_t blocks = (size + 63) / 64;
      auto got = untouched<Block>(blocks + 1), wanted = got;
      tested.classify(table, text.data() + offset, size, got.data());
      twin.classify(table, text.data() + offset, size, wanted.data());
      expect(std::memcmp(got.data(), wanted.data(), got.size() * sizeof(Block)) == 0, "differs",
             "classify", size, offset);
    }
  }
}

void compare_positions(const Backend& tested, const Backend& twin) {
  constexpr size_t kMayScribble = 16;
  Random random;
  for (u32 count = 0; count <= 70; ++count) {
    for (u32 offset = 0; offset < 16; ++offset) {
      std::vector<u64> masks(offset + count);
      for (u64& mask : masks) {
        mask = ~u64{0};
        for (u32 halvings = random.below(9); halvings; --halvings) mask &= random.bits();
      }
      const u32 first = random.below(1u << 31);
      auto got = untouched<u32>(offset + 64 * count + 2 * kMayScribble), wanted = got;
      u32* end = tested.positions(masks.data() + offset, count, first, &got[offset]);
      u32* wanted_end = twin.positions(masks.data() + offset, count, first, &wanted[offset]);
      expect(std::equal(got.data(), end, wanted.data(), wanted_end), "differs", "positions", count,
             offset);
      expect(untouched_from(got, end - got.data() + kMayScribble), "writes too far", "positions",
             count, offset);
    }
  }
}

template <class Unit>
using Transcoder = u8* (*)(const Unit*, size_t, u8*);

template <class Unit>
void compare_transcoder(const char* name, Transcoder<Unit> tested, Transcoder<Unit> twin) {
  constexpr size_t kMayScribble = 32;
  const auto compare = [&](std::vector<Unit> units, size_t offset) {
    const size_t count = units.size() - offset;
    auto got = untouched<u8>(offset + 4 * count + 2 * kMayScribble), wanted = got;
    const bool has_surrogate = std::any_of(units.begin() + offset, units.end(), is_surrogate);
    expect(!tested(units.data() + offset, count, &wanted[offset]) == has_surrogate,
           "is wrong about surrogates", name, count, offset);
    std::ranges::replace_if(units, is_surrogate, 'x');
    u8* end = tested(units.data() + offset, count, &got[offset]);
    u8* wanted_end = twin(units.data() + offset, count, &wanted[offset]);
    expect(std::equal(got.data(), end, wanted.data(), wanted_end), "differs", name, count, offset);
    expect(untouched_from(got, end - got.data() + kMayScribble), "writes too far", name, count,
           offset);
  };
  Random random;
  for (size_t count = 0; count <= 200; ++count) {
    for (size_t offset = 0; offset < 64; ++offset) {
      compare(random.units<Unit>(offset + count), offset);
    }
  }
  std::vector<Unit> every(std::min<u64>(kCodePoints, u64{1} << 8 * sizeof(Unit)));
  for (size_t code = 0; code < every.size(); ++code) every[code] = code;
  compare(every, 0);
}

}  // namespace

void compare_backends(const Backend& tested, const Backend& twin) {
  for (const u32 beyond_ascii : {kNone, 5u, 10u}) compare_classify(tested, twin, beyond_ascii);
  compare_positions(tested, twin);
  compare_transcoder("from_latin1", tested.from_latin1, twin.from_latin1);
  compare_transcoder("from_ucs2", tested.from_ucs2, twin.from_ucs2);
  compare_transcoder("from_ucs4", tested.from_ucs4, twin.from_ucs4);
}

}  // namespace tokenloom
