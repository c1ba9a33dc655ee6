// What the bindings share: reading Python's texts and buffers, and handing arrays back.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>

#include "encode/walker.h"

namespace tokenloom {

namespace nb = nanobind;

void bind_builders(nb::module_& module);
void bind_chunking(nb::module_& module);
void bind_cleaning(nb::module_& module);
void bind_decoding(nb::module_& module);
void bind_decontaminating(nb::module_& module);
void bind_encoding(nb::module_& module);
void bind_measuring(nb::module_& module);
void bind_profiling(nb::module_& module);
void bind_quality(nb::module_& module);
void bind_reading(nb::module_& module);
void bind_redacting(nb::module_& module);
void bind_training(nb::module_& module);

// `host` is a Python function from a pattern and a text, both bytes, to the matches' byte spans.
std::shared_ptr<const Pipeline> make_pipeline(nb::dict tables, nb::object host);

// Borrows the memory of a str or bytes. `position` is its place in a list, for the error.
Source source_of(nb::handle text, Py_ssize_t position = -1);
std::vector<Source> sources_of(const nb::tuple& texts);

// For a call that runs without the GIL: lets Ctrl-C through, a few times a second.
std::function<void()> signal_poller();

// Holds an object's memory in place.
class ExportedBuffer {
 public:
  explicit ExportedBuffer(nb::handle owner, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ExportedBuffer(const ExportedBuffer&) = delete;
  ExportedBuffer& operator=(const ExportedBuffer&) = delete;
  ~ExportedBuffer() { PyBuffer_Release(&view_); }

  const Py_buffer& view() const { return view_; }
  std::string_view text() const {
    return {static_cast<const char*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_;
};

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string_view> views_of(const std::vector<nb::bytes>& strings) {
  std::vector<std::string_view> views;
  for (const nb::bytes& string : strings) views.push_back(view_of(string));
  return views;
}

template <class T>
nb::bytes bytes_from(const std::vector<T>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(T));
}

// The array takes over the buffer's memory.
template <class Element, class T>
nb::ndarray<nb::numpy, Element> array_from(Buffer<T>& items) {
  const size_t size = items.size() * sizeof(T) / sizeof(Element);
  T* data = items.release();
  return {data, {size}, nb::capsule(data, [](void* block) noexcept { std::free(block); })};
}

}  // namespace tokenloom
