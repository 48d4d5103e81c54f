// There is no heap: any use of it ends the program. Only an error of more than 160 characters
// would use it, but without these the image would hold `malloc`.
#include <cstddef>
#include <cstdlib>
#include <new>

void* operator new(std::size_t /*bytes*/) { std::abort(); }
void* operator new(std::size_t /*bytes*/, std::align_val_t /*alignment*/) { std::abort(); }
void operator delete(void* /*block*/) noexcept { std::abort(); }
void operator delete(void* /*block*/, std::size_t /*bytes*/) noexcept { std::abort(); }
