// The types that the loader knows. It includes this first, then a variant's own definitions.

using i8 = signed char;
using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

struct Half {
    unsigned short bits;
};
