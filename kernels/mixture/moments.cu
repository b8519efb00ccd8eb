// The components' integer moments, in the format of backends/mixture/moments.py. The variant
// defines LIMBS.
#include "mixture/elementary.cuh"
#include "mixture/mixture.cuh"

constexpr double ONE = 0x1p32;
constexpr int RUN = 64;  // members that a warp takes at a time

struct Moments {
    const double* centers;
    const int* columns;  // [entry, a or b], for the firsts and then the seconds
    u64* firsts;
    u64* seconds;
    int count;
    int owners;  // of the seconds: 1 if they are tied
    int entries;
    double scale;
    double weight_scale;
    int limb_bits;
};

// `shares` may be null, for 1.
extern "C" __global__ void enrol_labelled(const int* __restrict__ labels,
                                          const double* __restrict__ shares, int count,
                                          Members members) {
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        enrol(members, labels[row], row, shares ? shares[row] : 1.0);
    }
}

// A thread has one sum of one component in registers. `parts` warps split the members' runs.
// A term plus a rounder has its digit in the low bits.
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
