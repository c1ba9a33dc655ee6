// Decoding's door to Python: ids straight from lists and arrays, text straight into a str.
#include <cstring>
#include <list>
#include <optional>
#include <string_view>
#include <utility>

#include "decode/decode_table.h"
#include "decode/transcode.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

// Below these sizes, handing over the GIL costs more than it frees.
constexpr size_t kManyIds = size_t{1} << 16;
constexpr size_t kManyBytes = size_t{1} << 18;

struct Workspace {
  Buffer<u32> ids;
  Buffer<u8> text;

  std::span<u32> room_for_ids(size_t count) { return {ids.room(count), count}; }

  void reset() {
    ids.reset();
    text.reset();
  }
};

template <typename Work>
auto without_gil_if(bool is_long, Work work) {
  if (!is_long) return work();
  nb::gil_scoped_release released;
  return work();
}

// Negative numbers wrap to large ones, so one comparison covers both ends.
u32 narrow_id(u64 value) { return value < kNone ? static_cast<u32>(value) : kNone; }

u32 id_of_int(PyObject* object) {
  auto* number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (!PyUnstable_Long_IsCompact(number)) return kNone;
  return narrow_id(static_cast<u64>(PyUnstable_Long_CompactValue(number)));
#else
  static_assert(PyLong_SHIFT == 30, "every id must fit one digit");
  if (Py_SIZE(object) == 1) [[likely]]
    return number->ob_digit[0];
  return Py_SIZE(object) == 0 ? 0 : kNone;
#endif
}

using Ids = std::optional<std::span<const u32>>;

Ids read_sequence(PyObject* sequence, Workspace& scratch) {
  // Each int is an object of its own, and rarely in the cache.
  constexpr size_t kLookAhead = 48;
  PyObject* const* items = PySequence_Fast_ITEMS(sequence);
  const auto ids = scratch.room_for_ids(PySequence_Fast_GET_SIZE(sequence));
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kLookAhead < ids.size()) __builtin_prefetch(items[i + kLookAhead]);
    if (!PyLong_CheckExact(items[i])) return std::nullopt;
    ids[i] = id_of_int(items[i]);
  }
  return ids;
}

template <typename Integer>
Ids read_integers(const Py_buffer& array, Workspace& scratch) {
  if (array.itemsize != sizeof(Integer)) return std::nullopt;
  const auto ids = scratch.room_for_ids(array.shape[0]);
  const auto* start = static_cast<const char*>(array.buf);
  const Py_ssize_t stride = array.strides ? array.strides[0] : array.itemsize;
  for (size_t i = 0; i < ids.size(); ++i) {
    Integer value;
    std::memcpy(&value, start + static_cast<Py_ssize_t>(i) * stride, sizeof value);
    ids[i] = narrow_id(static_cast<u64>(value));
  }
  return ids;
}

Ids read_array(const Py_buffer& array, Workspace& scratch) {
  const std::string_view format = array.format ? array.format : "B";
  if (array.ndim != 1 || format.size() != 1) return std::nullopt;
  switch (format[0]) {
    case 'h':
      return read_integers<short>(array, scratch);
    case 'H':
      return read_integers<unsigned short>(array, scratch);
    case 'i':
      return read_integers<int>(array, scratch);
    case 'I':
      return read_integers<unsigned>(array, scratch);
    case 'l':
      return read_integers<long>(array, scratch);
    case 'L':
      return read_integers<unsigned long>(array, scratch);
    case 'q':
      return read_integers<long long>(array, scratch);
    case 'Q':
      return read_integers<unsigned long long>(array, scratch);
    default:
      return std::nullopt;
  }
}

Ids read_ids(nb::handle ids, Workspace& scratch) {
  if (PyList_CheckExact(ids.ptr()) || PyTuple_CheckExact(ids.ptr())) {
    return read_sequence(ids.ptr(), scratch);
  }
  if (!PyObject_CheckBuffer(ids.ptr())) return std::nullopt;
  try {
    return read_array(ExportedBuffer(ids, PyBUF_RECORDS_RO).view(), scratch);
  } catch (const nb::python_error&) {
    return std::nullopt;  // NumPy exports no buffer for some types, such as dates.
  }
}

nb::object owned(PyObject* created) {
  if (!created) throw nb::python_error();
  return nb::steal(created);
}

// CPython's own decoder starts narrow and copies the text at each wider character. Measuring
// first lets us write it once.
nb::object make_str(std::span<u8> text, bool replace_each_byte) {
  const bool is_long = text.size() >= kManyBytes;
  const TextShape shape = without_gil_if(is_long, [&] { return measure_text(text); });
  nb::object str = owned(PyUnicode_New(static_cast<Py_ssize_t>(shape.characters), shape.ceiling));
  void* units = PyUnicode_DATA(str.ptr());
  if (without_gil_if(is_long, [&] { return transcode_text(text, shape, units); })) return str;
  str.reset();
  if (replace_each_byte) isolate_invalid_bytes(text);
  return owned(PyUnicode_DecodeUTF8(reinterpret_cast<const char*>(text.data()),
                                    static_cast<Py_ssize_t>(text.size()), "replace"));
}

class BoundDecodeTable {
 public:
  BoundDecodeTable(nb::handle flags, nb::handle rows, nb::handle middle, nb::handle opening,
                   nb::handle closing, bool byte_fallback)
      : table_(hold(flags), hold(rows), hold_pair(middle), hold_pair(opening), hold_pair(closing)),
        byte_fallback_(byte_fallback) {}
  BoundDecodeTable(const BoundDecodeTable&) = delete;

  nb::object decode(nb::handle ids, bool skip_special, bool skip_unknown) const {
    return run(ids, {skip_special, skip_unknown, byte_fallback_},
               [&](std::span<u8> text) { return make_str(text, byte_fallback_); });
  }

  nb::object decode_bytes(nb::handle ids, bool skip_special, bool skip_unknown) const {
    return run(ids, {skip_special, skip_unknown, false}, [](std::span<u8> text) {
      return owned(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(text.data()),
                                             static_cast<Py_ssize_t>(text.size())));
    });
  }

 private:
  std::span<const u8> hold(nb::handle table) { return bytes_of(held_.emplace_back(table).text()); }

  Spellings hold_pair(nb::handle pair) {
    if (pair.is_none()) return {};
    return {hold(nb::object(pair[0])), hold(nb::object(pair[1]))};
  }

  // None for ids that need converting or explaining, which is Python's job.
  template <typename Wrap>
  nb::object run(nb::handle source, DecodeOptions options, Wrap wrap) const {
    // Taken, not borrowed: an allocation can run a finalizer that decodes too.
    thread_local Workspace spare;
    Workspace scratch = std::exchange(spare, {});
    const Ids ids = read_ids(source, scratch);
    const bool decoded = ids && without_gil_if(ids->size() >= kManyIds, [&] {
                           return table_.decode(*ids, options, scratch.text);
                         });
    nb::object result = decoded ? wrap(scratch.text) : nb::none();
    scratch.reset();
    spare = std::move(scratch);
    return result;
  }

  std::list<ExportedBuffer> held_;
  DecodeTable table_;
  bool byte_fallback_;
};

}  // namespace

void bind_decoding(nb::module_& module) {
  using nb::arg;
  nb::class_<BoundDecodeTable>(module, "DecodeTable")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, bool>(),
           arg("flags"), arg("rows"), arg("middle"), arg("opening").none(), arg("closing").none(),
           arg("byte_fallback"))
      .def("decode", &BoundDecodeTable::decode, arg().none(), arg(), arg())
      .def("decode_bytes", &BoundDecodeTable::decode_bytes, arg().none(), arg(), arg());
}

}  // namespace tokenloom
