// A *packet* is a block of 32 queries, one in each SIMD lane. The rows that they search, the
// *targets*, are taken one at a time, so a search can skip any target and any query.
#pragma once

#include <algorithm>
#include <span>

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kPacketLanes = kTileLanes;
using Lanes = u32;  // a bit for each query
constexpr Lanes kAllLanes = ~Lanes{0};

struct alignas(kCacheLine) Packet {
    double limits[kPacketLanes] = {};        // each query's search radius
    float screen_limits[kPacketLanes] = {};  // the same, in a screen's centred units
    i32 tags[kPacketLanes] = {};             // a cached value per query, such as its component
    u32 queries[kPacketLanes] = {};          // ascending indices into the search's list of queries
    u32 last_query = 0;
    u32 number = 0;  // its index among the packets that the screen has prepared
    Lanes open = 0;  // the queries that are not answered yet
};

// The result of screening a few targets against a packet.
struct alignas(kCacheLine) Hits {
    double lower[kTileRows][kPacketLanes];  // bounds on the distances of the pairs in `lanes`
    Lanes lanes[kTileRows];                 // in: queries to screen; out: those within the limit
};

class PacketScreen {
   public:
    virtual ~PacketScreen() = default;

    // Packet i gets queries[32 * i] and the 31 after it.
    virtual void prepare(std::span<const i32> queries) = 0;

    // Screens the first kTileRows of `count` targets. The later ones may be prefetched.
    virtual void screen(const Packet& packet, const u32* targets, size_t count, Hits& hits) = 0;

    // The reference distance.
    virtual double distance(const Packet& packet, size_t lane, u32 target) = 0;

    // Lower bounds on each lane's reference distance to a row, if the screen has cells.
    virtual void bound_row(const Packet&, u32, double* lower) {
        std::fill_n(lower, kPacketLanes, 0);
    }

    size_t most_packets = 1;
    double unit = 1;        // the factor from reference distances to centred units
    bool is_exact = false;  // its bounds are the reference distances themselves
};

GPUKM_INLINE Lanes lanes_at_most(const double* a, const double* b) {
    Lanes lanes = 0;
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<double>)
        lanes |= at_most(load(a + lane), load(b + lane)) << lane;
    return lanes;
}

GPUKM_INLINE Lanes lanes_reaching(const Packet& packet, double distance) {
    Lanes lanes = 0;
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<double>)
        lanes |= at_most(broadcast(distance), load(packet.limits + lane)) << lane;
    return lanes;
}

GPUKM_INLINE Lanes true_lanes(Ints outcomes) {
    return at_most(__builtin_convertvector(outcomes, Floats), broadcast(-1.0f));
}

GPUKM_INLINE Lanes lanes_tagged_above(const Packet& packet, i32 tag) {
    Lanes lanes = 0;
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<i32>)
        lanes |= true_lanes(load(packet.tags + lane) > tag) << lane;
    return lanes;
}

GPUKM_INLINE Lanes lanes_not_tagged(const Packet& packet, i32 tag) {
    Lanes lanes = 0;
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<i32>)
        lanes |= true_lanes(load(packet.tags + lane) != tag) << lane;
    return lanes;
}

}  // namespace gpukm::GPUKM_ISA
