#include "vector/backend.h"

#include <atomic>

#include "core/utf8.h"

namespace tokenloom {

extern const Backend kAvx2Backend, kNeonBackend, kPortableBackend;

namespace {

std::atomic<const Backend*> chosen = available_backends().front();

}  // namespace

ClassTable::ClassTable(const Section& section)
    : classes(section), beyond_ascii(section.number("beyond_ascii")) {
  section.require(std::ranges::max(classes.values()) < 16, "values");
  section.require(beyond_ascii == kNone || classes.is_beyond_ascii(beyond_ascii), "beyond_ascii");
  for (u32 byte = 0; byte < 64; ++byte) ascii[byte] = classes[byte] | classes[byte + 64] << 4;
  if (beyond_ascii != kNone) return;
  by_start.resize(0x3F40);
  for (u32 second = 0; second < 64; ++second) {
    for (u32 lead = 0; lead < 48; ++lead) {
      const u32 code = (lead & 31) << 6 | second;
      by_start[second << 8 | lead] =
          lead < 32 ? classes.place_of(code) << 8 : classes.place_of(code << 6) << 8 | 63;
    }
  }
}

std::vector<const Backend*> available_backends() {
  std::vector<const Backend*> backends;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt")) {
    backends.push_back(&kAvx2Backend);
  }
#elif defined(__aarch64__)
  backends.push_back(&kNeonBackend);
#endif
  backends.push_back(&kPortableBackend);
  return backends;
}

const Backend& backend() { return *chosen.load(std::memory_order_relaxed); }

void use_backend(std::string_view name) {
  std::string message = "This processor has no backend called '";
  message.append(name).append("'. Set TOKENLOOM_BACKEND to one of:");
  for (const Backend* candidate : available_backends()) {
    if (candidate->name == name) return chosen.store(candidate);
    message.append(" ").append(candidate->name);
  }
  throw InputError(message);
}

}  // namespace tokenloom
