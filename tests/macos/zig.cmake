# Read after project(), when `make kernels` builds the kernel for macOS with zig. nanobind gives
# Apple's linker a file of Python's symbols, which zig does not take, so this leaves its flags out.
set(CMAKE_CXX_CREATE_SHARED_MODULE
    "<CMAKE_CXX_COMPILER> -shared -Wl,-undefined,dynamic_lookup -o <TARGET> <OBJECTS> <LINK_LIBRARIES>")
# And Linux's ar writes archives that a linker for macOS cannot read.
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "${CMAKE_CXX_COMPILER} ar --format=darwin rcs <TARGET> <OBJECTS>")
