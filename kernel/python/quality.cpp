#include "python/bridge.h"

namespace tokenloom {

void bind_quality(nb::module_&) {}

}  // namespace tokenloom
