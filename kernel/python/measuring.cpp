// The sizes of Python's texts, found without copying them.
#include "python/bridge.h"

namespace tokenloom {
namespace {

// Negative if there is a surrogate.
template <class Unit>
Py_ssize_t utf8_size_of(const Unit* units, size_t count) {
  // Few enough for sums as narrow as the units, which fill the most lanes of a vector.
  constexpr size_t kRun = sizeof(Unit) == 1 ? 240 : 1 << 14;
  size_t size = count;
  Unit surrogates = 0;
  for (size_t start = 0; start < count; start += kRun) {
    Unit extra = 0;
    for (size_t i = start, end = std::min(count, start + kRun); i < end; ++i) {
      const Unit unit = units[i];
      extra += unit >= 0x80;
      if constexpr (sizeof(Unit) > 1) {
        extra += unit >= 0x800;
        surrogates |= static_cast<Unit>(unit - 0xD800) < 0x800;
      }
      if constexpr (sizeof(Unit) > 2) extra += unit >= 0x10000;
    }
    size += extra;
  }
  return surrogates ? -1 : static_cast<Py_ssize_t>(size);
}

Py_ssize_t utf8_size(nb::handle text) {
  const Source source = source_of(text);
  if (source.kind == Source::kAscii || source.kind == Source::kBytes) return source.count;
  return source.with_units([&](const auto* units) { return utf8_size_of(units, source.count); });
}

size_t longest(const nb::tuple& texts) {
  size_t most = 0;
  Py_ssize_t position = 0;
  for (const nb::handle text : texts) most = std::max(most, source_of(text, position++).count);
  return most;
}

}  // namespace

void bind_measuring(nb::module_& module) {
  module.def("longest", &longest);
  module.def("utf8_size", &utf8_size);
}

}  // namespace tokenloom
