#include "python/bridge.h"

namespace tokenloom {

void bind_decontaminating(nb::module_&) {}

}  // namespace tokenloom
