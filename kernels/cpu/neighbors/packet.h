// A *packet* is 32 queries, one in each SIMD lane. The rows that they search, the *targets*, pass
// by one at a time, so a search can leave out any target and any query.

constexpr size_t kPacketLanes = kTileCenters;
using Lanes = u32;  // a bit for each query
constexpr Lanes kAllLanes = ~Lanes{0};
constexpr double kNoLimit = std::numeric_limits<double>::infinity();

struct alignas(kCacheLine) Packet {
    double limits[kPacketLanes] = {};        // a farther target is of no use to the query
    float screen_limits[kPacketLanes] = {};  // the same, in a screen's centred units
    i32 tags[kPacketLanes] = {};             // the question's own, such as the query's component
    u32 queries[kPacketLanes] = {};          // ascending places in the search's list of queries
    u32 last_query = 0;
    u32 number = 0;  // among the packets that a screen has prepared
    Lanes open = 0;  // the queries that are not answered yet
};

// A few targets against a packet.
struct alignas(kCacheLine) Hits {
    double lower[kTileRows][kPacketLanes];  // bounds on the distances of the pairs in `lanes`
    Lanes lanes[kTileRows];                 // those wanted; a screen leaves those within the limit
};

class PacketScreen {
   public:
    virtual ~PacketScreen() = default;

    // Packet i has these queries from 32 i on.
    virtual void prepare(std::span<const i32> queries) = 0;

    // For the first kTileRows of `count` targets. The later ones may be prefetched.
    virtual void screen(const Packet& packet, const u32* targets, size_t count, Hits& hits) = 0;

    // The reference distance.
    virtual double distance(const Packet& packet, size_t lane, u32 target) = 0;

    // Lower bounds on each lane's reference distance to a row, if the screen has cells.
    virtual void bound_row(const Packet&, u32, double* lower) {
        std::fill_n(lower, kPacketLanes, 0);
    }

    size_t most_packets = 1;
    double unit = 1;        // of reference distance, in centred units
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
