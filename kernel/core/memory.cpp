#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#ifdef TOKENLOOM_FENCES
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) static_cast<void>(start)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) static_cast<void>(start)
#endif

namespace tokenloom {
namespace {

constexpr size_t kHugePage = 2 << 20;

// Huge pages make first touches several times cheaper, and keep prefetches from missing the TLB.
void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t lead = reinterpret_cast<uintptr_t>(block) % page;
  madvise(static_cast<u8*>(block) - lead, bytes + lead, MADV_HUGEPAGE);
#endif
}

}  // namespace

void* reallocate(void* block, size_t bytes) {
  void* moved = std::realloc(block, bytes);
  if (!moved) throw std::bad_alloc();
  if (bytes >= 2 * kHugePage) prefer_huge_pages(moved, bytes);
  return moved;
}

void put_fence(const void* start) { ASAN_POISON_MEMORY_REGION(start, kFenceBytes); }

Pages::Pages(size_t bytes) {
  const size_t usable = bytes + kPadding;
  const bool huge = bytes >= kHugePage / 2;
  if (huge) bytes = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  mapped_ = bytes + kPadding + kFenceBytes + (huge ? kHugePage : 0);
  mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<u8*>(mapping_);
  if (huge) {
    data_ += -reinterpret_cast<uintptr_t>(data_) % kHugePage;
    prefer_huge_pages(data_, bytes);
  }
  put_fence(data_ + usable);
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_, other.mapped_);
  std::swap(data_, other.data_);
  return *this;
}

Pages::~Pages() {
  if (!mapping_) return;
  ASAN_UNPOISON_MEMORY_REGION(mapping_, mapped_);
  munmap(mapping_, mapped_);
}

}  // namespace tokenloom
