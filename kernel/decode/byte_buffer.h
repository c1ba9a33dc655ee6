// Growable bytes that are never zeroed, so that a writer can overshoot and keep only a part.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tokenloom {

class ByteBuffer {
 public:
  // The end of the contents, with at least `room` writable bytes after it.
  uint8_t* end_with_room(size_t room) {
    if (capacity_ - size_ < room) {
      capacity_ = std::max(2 * capacity_, size_ + room);
      auto larger = std::make_unique_for_overwrite<uint8_t[]>(capacity_);
      std::copy_n(data_.get(), size_, larger.get());
      data_ = std::move(larger);
    }
    return data_.get() + size_;
  }

  void set_end(const uint8_t* end) { size_ = static_cast<size_t>(end - data_.get()); }

  void append(std::span<const uint8_t> bytes) {
    set_end(std::copy(bytes.begin(), bytes.end(), end_with_room(bytes.size())));
  }

  void clear() { size_ = 0; }
  size_t capacity() const { return capacity_; }
  std::span<uint8_t> bytes() { return {data_.get(), size_}; }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tokenloom
