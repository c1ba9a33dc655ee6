// Memory that is never initialized twice, and that asks for huge pages when it is large.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "core/basics.h"

namespace tokenloom {

// As realloc, but throws. Free the result with std::free.
void* reallocate(void* block, size_t bytes);

// A vector of plain data with kPadding spare bytes after its capacity.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t i) const { return data_[i]; }
  T& back() const { return data_[size_ - 1]; }

  // Where `count` more items can be written. `extend_to` then keeps them.
  T* room(size_t count) {
    if (size_ + count >= capacity_) [[unlikely]] {
      set_capacity(std::max(size_ + count + 16, capacity_ + capacity_ / 2));
    }
    return end();
  }
  void extend_to(const T* new_end) { size_ = new_end - data_; }

  void push(const T& item) {
    *room(1) = item;
    ++size_;
  }
  void append(const T* items, size_t count) {
    T* to = room(count);
    if (count) std::memcpy(to, items, count * sizeof(T));
    size_ += count;
  }
  void fill(size_t count, const T& item) {
    std::fill_n(room(count), count, item);
    size_ += count;
  }
  void truncate(size_t size) { size_ = size; }
  void clear() { size_ = 0; }

  // Empties the buffer, and gives back the memory that one unusually long text made it take.
  void reset() {
    size_ = 0;
    if (capacity_ * sizeof(T) > kKeptBytes) *this = Buffer();
  }

  // Hands the items over in a block of their own size, to be freed with std::free.
  T* release() {
    set_capacity(size_);
    size_ = capacity_ = 0;
    return std::exchange(data_, nullptr);
  }

 private:
  static constexpr size_t kKeptBytes = 4 << 20;

  void set_capacity(size_t capacity) {
    data_ = static_cast<T*>(reallocate(data_, capacity * sizeof(T) + kPadding));
    capacity_ = capacity;
  }
  void swap(Buffer& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// AddressSanitizer sees no bounds inside mapped memory, so under it a fence follows each table.
#if defined(__SANITIZE_ADDRESS__)
#define TOKENLOOM_FENCES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TOKENLOOM_FENCES
#endif
#endif

#ifdef TOKENLOOM_FENCES
constexpr size_t kFenceBytes = 1 << 14;
#else
constexpr size_t kFenceBytes = 0;
#endif

// Forbids the kFenceBytes from `start`, which lie in some Pages.
void put_fence(const void* start);

// Zeroed memory for tables that are probed at random. Untouched parts cost nothing.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  u8* data() const { return data_; }

 private:
  void* mapping_ = nullptr;
  size_t mapped_ = 0;
  u8* data_ = nullptr;
};

}  // namespace tokenloom
