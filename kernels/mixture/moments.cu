// The sums for the M-step: each component's zeroth, first and second moments, as fixed-point
// integers. gpukm/backends/mixture/moments.py defines the format. Parameter: LIMBS.
#include "mixture/elementary.cuh"
#include "mixture/mixture.cuh"

constexpr double ONE = 0x1p32;  // the value of the constant extra column, number d
constexpr int RUN = 64;         // the members that a warp takes at a time

struct Moments {
    const double* centers;  // [component, column]: moments are taken about these
    const int* columns;     // [entry, 2]: the columns a and b that each sum multiplies
    u64* firsts;            // entries 0 to d: the first moments, then the count
    u64* seconds;           // the other entries
    int count;              // the number of components
    int owners;             // the number of sets of second moments: `count`, or 1 if tied
    int entries;
    double scale;
    double weight_scale;
    int limb_bits;
};

// Lists each row under the one component labels[row], with the responsibility shares[row], or 1 if
// `shares` is null.
extern "C" __global__ void list_labelled(const int* __restrict__ labels,
                                         const double* __restrict__ shares, int count,
                                         Members members) {
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        add_to_list(members, labels[row], row, shares ? shares[row] : 1.0);
    }
}

// Each thread accumulates one entry of one component in registers. A component's members are dealt
// out, RUN at a time, to `parts` such threads in different warps.
extern "C" __global__ void add_members(Rows rows, const double* __restrict__ weights,
                                       Members members, Moments moments, int parts) {
    const int d = rows.width, chunks = (moments.entries + WARP - 1) / WARP;
    for (i64 item = warp_index(); item < (i64)parts * moments.count * chunks;
         item += warp_count()) {
        const int entry = item % chunks * WARP + lane(), component = item / chunks % moments.count;
        const int start = item / chunks / moments.count * RUN, count = members.counts[component];
        if (entry >= moments.entries || start >= count) continue;
        const int a = moments.columns[2ll * entry], b = moments.columns[2ll * entry + 1];
        const double* center = moments.centers + (i64)component * d;
        const double center_a = a < d ? center[a] : 0, center_b = b < d ? center[b] : 0;
        const i64 list = (i64)component * members.capacity;

        u64 sums[LIMBS] = {};
        for (int first = start; first < count; first += parts * RUN) {
            for (int place = first; place < min(first + RUN, count); ++place) {
                const int row = members.rows[list + place];
                const double weight = weights ? weights[row] : 1.0;
                if (weight == 0) continue;
                double share = members.shares[list + place];
                const bool repeated = moments.weight_scale == 0;
                if (!repeated) share = multiply(share, multiply(weight, moments.weight_scale));
                const u32 repeats = repeated ? (u32)weight : 1;

                const Value* x = row_of(rows, row).values;
                const double left =
                    a < d ? multiply(add(widen(x[a]), -center_a), moments.scale) : ONE;
                const double right =
                    b < d ? multiply(add(widen(x[b]), -center_b), moments.scale) : ONE;
                double term = multiply(multiply(share, left), right);
                // Splits the term into digits, the most significant first. Adding `rounder` rounds
                // the term to this limb's unit, and leaves the digit in the low bits of the result.
#pragma unroll
                for (int limb = LIMBS - 1; limb >= 0; --limb) {
                    const u64 rounder = bits_of(ROUNDER) + ((u64)(limb * moments.limb_bits) << 52);
                    const double rounded = add(term, __longlong_as_double(rounder));
                    sums[limb] += (bits_of(rounded) - rounder) * repeats;
                    term = add(term, -add(rounded, -__longlong_as_double(rounder)));
                }
            }
        }

        const bool is_first = entry <= d;
        const i64 length = is_first ? d + 1 : moments.entries - (d + 1);
        const int owners = is_first ? moments.count : moments.owners;
        u64* target = is_first ? moments.firsts + entry : moments.seconds + (entry - (d + 1));
        target += component % owners * length;
#pragma unroll
        for (int limb = 0; limb < LIMBS; ++limb) {
            if (sums[limb]) atomicAdd(target + limb * length * owners, sums[limb]);
        }
    }
}
