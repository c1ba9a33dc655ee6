#include "core/tables.h"

#include "core/text.h"
#include "core/utf8_check.h"

namespace tokenloom {
namespace {

size_t padded(size_t size) { return (size + kPadding + 63) / 64 * 64 + kFenceBytes; }

}  // namespace

Tables::Tables(std::map<std::string, u64> numbers, std::map<std::string, std::string_view> arrays)
    : numbers_(std::move(numbers)), arrays_(std::move(arrays)) {
  size_t total = 0;
  for (const auto& [name, bytes] : arrays_) total += padded(bytes.size());
  memory_ = Pages(total);
  char* to = reinterpret_cast<char*>(memory_.data());
  for (auto& [name, bytes] : arrays_) {
    std::copy(bytes.begin(), bytes.end(), to);
    bytes = {to, bytes.size()};
    to += padded(bytes.size());
    put_fence(to - kFenceBytes);
  }
}

bool Section::has(const std::string& name) const {
  return tables_->numbers_.contains(path_ + name) || tables_->arrays_.contains(path_ + name);
}

u32 Section::number(const std::string& name) const {
  const auto found = tables_->numbers_.find(path_ + name);
  require(found != tables_->numbers_.end() && found->second <= kNone, name);
  return found->second;
}

std::string_view Section::text(const std::string& name) const {
  const auto found = tables_->arrays_.find(path_ + name);
  require(found != tables_->arrays_.end(), name);
  return found->second;
}

std::string_view Section::utf8(const std::string& name) const {
  const std::string_view found = text(name);
  require(is_utf8(bytes_of(found).data(), found.size()), name);
  return found;
}

void refuse_table(const std::string& name) {
  throw InputError("The compiled table " + name +
                   " is missing or damaged. Set TOKENLOOM_TABLES_DIR to an empty folder.");
}

}  // namespace tokenloom
