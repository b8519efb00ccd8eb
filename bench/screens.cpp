// The two main screens alone, for instructions.py to read their machine code.

#include "common/screen_direct.h"
#include "common/screen_int8.h"

using namespace gpukm::GPUKM_ISA;

void by_8_bits(const Int8Screen<false>& screen, const TilePlace& at, size_t width,
               const float* padding, Tile& tile) {
    screen.bound(at, width, padding, tile);
}

void by_direct_sums(DirectScreen<float>& screen, const TilePlace& at, Tile& tile) {
    screen.bound(at, tile);
}
