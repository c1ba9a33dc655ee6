// The named numbers and arrays into which Python compiles a tokenizer.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "core/memory.h"

namespace tokenloom {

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
  void require(bool condition, const std::string& name) const;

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

  T operator[](u32 code) const { return values_[blocks_[code >> 6] * 64u + (code & 63)]; }
  std::span<const T> values() const { return values_; }

 private:
  const u16* blocks_ = nullptr;
  std::span<const T> values_;
};

}  // namespace tokenloom
