// The named numbers and arrays into which Python compiles a tokenizer.
//
// Whatever is made from them first checks all that its reads and writes rely on, so wrong tables
// can give wrong ids but never a wrong access.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "core/memory.h"

namespace tokenloom {

[[noreturn]] void refuse_table(const std::string& name);

// Owns a padded, aligned copy of every array.
class Tables {
 public:
  Tables(std::map<std::string, u64> numbers, std::map<std::string, std::string_view> arrays);

 private:
  friend class Section;

  std::map<std::string, u64> numbers_;
  std::map<std::string, std::string_view> arrays_;
  Pages memory_;
};

// The entries whose names begin with one dotted path.
class Section {
 public:
  explicit Section(const Tables& tables, std::string path = "")
      : tables_(&tables), path_(std::move(path)) {}

  Section operator[](const std::string& name) const {
    return Section(*tables_, path_ + name + ".");
  }
  Section operator[](u32 index) const { return (*this)[std::to_string(index)]; }

  bool has(const std::string& name) const;
  u32 number(const std::string& name) const;
  bool flag(const std::string& name) const { return number(name) != 0; }
  std::string_view text(const std::string& name) const;
  // For what becomes part of a text, since the loops take every text to be valid.
  std::string_view utf8(const std::string& name) const;

  template <class T>
  std::span<const T> array(const std::string& name) const {
    const std::string_view bytes = text(name);
    require(bytes.size() % sizeof(T) == 0, name);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  template <class T>
  const T* array(const std::string& name, size_t size) const {
    const auto items = array<T>(name);
    require(items.size() == size, name);
    return items.data();
  }

  // Throws, naming the entry, unless `condition` holds.
  void require(bool condition, const std::string& name) const {
    if (!condition) refuse_table(path_ + name);
  }

 private:
  const Tables* tables_;
  std::string path_;
};

// A value for every code point, with equal blocks of 64 stored once.
template <class T>
class CodeTable {
 public:
  CodeTable() = default;
  explicit CodeTable(const Section& section)
      : blocks_(section.array<u16>("blocks", kCodePoints / 64)),
        values_(section.array<T>("values")) {
    const size_t last = *std::max_element(blocks_, blocks_ + kCodePoints / 64);
    section.require((last + 1) * 64 == values_.size(), "blocks");
  }

  u32 place_of(u32 code) const { return blocks_[code >> 6] * 64u + (code & 63); }
  T operator[](u32 code) const { return values_[place_of(code)]; }
  std::span<const T> values() const { return values_; }

  // Whether one block, with `value` throughout, serves every character outside ASCII.
  bool is_beyond_ascii(u32 value) const {
    u16 others = 0;
    for (u32 i = 2; i < kCodePoints / 64; ++i) others |= blocks_[i] ^ blocks_[2];
    return !others && std::ranges::count(values_.subspan(blocks_[2] * 64u, 64), value) == 64;
  }

 private:
  const u16* blocks_ = nullptr;
  std::span<const T> values_;
};

}  // namespace tokenloom
