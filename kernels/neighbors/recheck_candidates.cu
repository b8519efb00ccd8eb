// Step 3 of candidates.cuh: computes the reference distance of each pair that the filter kept, and
// passes it to the question's `record` (questions.cuh). One warp per listed query.
#include "neighbors/candidates.cuh"
#include "neighbors/queries.cuh"
#include "neighbors/questions.cuh"

// If at most this many of 32 words have a bit set, `filtered` would cost more than it saves.
constexpr int FEW_WORDS = 4;

struct Rechecker {
    const Rows& rows;
    const Queries& queries;
    const Places& targets;
    const Candidates& candidates;
    u64 hits = 0, misses = 0;

    // Rechecks the candidates among the 32 targets from `first` on, one target per lane. The warp
    // computes one distance at a time. After each, the lanes ask again whether their targets are
    // still wanted, because the new answer may have made them unnecessary.
    template <class Question>
    __device__ void recheck_word(const Question& question, int query, int first, u32 bits) {
        bool waits = bits >> lane() & 1 && first + lane() < targets.count;
        const RowRange own = range_of_row(targets, waits ? first + lane() : first);
        while (true) {
            waits = waits && wants(question, query, own) && limit_of(question, query) >= 0;
            const u32 waiting = __ballot_sync(ALL_LANES, waits);
            if (!waiting) return;
            const int next = __ffs(waiting) - 1, row = targets.rows[first + next];
            const double distance = query_distance(queries, query, rows, row);
            const bool hit = distance <= candidates.limits[query];
            hits += hit, misses += !hit;
            if (lane() == next) {
                if (distance <= limit_of(question, query)) record(question, query, row, distance);
                waits = false;
            }
            __syncwarp();  // every lane sees what was recorded
        }
    }

    // Each lane passes one word of the bitmask, and gets it back without the targets that have no
    // label or the `skipped` one. For a query in a large cluster this removes most candidates, at a
    // few instructions per word.
    __device__ u32 filtered(u32 own, int first_word, int skipped) const {
#pragma unroll 8
        for (int word = 0; word < WARP; ++word) {
            const int label =
                targets.labels[min((first_word + word) * WARP + lane(), targets.count - 1)];
            const u32 kept = __ballot_sync(ALL_LANES, label != skipped && label != NO_LABEL);
            if (lane() == word) own &= kept;
        }
        return own;
    }

    // Scans one query's bitmask, 32 words at a time.
    template <class Question>
    __device__ void recheck_block(const Question& question, int query) {
        const u32* words = candidates.bits + (i64)query * candidates.words;
        for (int first = 0; first * WARP < targets.count; first += WARP) {
            u32 own = (first + lane()) * WARP < targets.count ? words[first + lane()] : 0;
            if (targets.labels && __popc(__ballot_sync(ALL_LANES, own != 0)) > FEW_WORDS) {
                own = filtered(own, first, skipped_label(question, query));
            }
            for (u32 left = __ballot_sync(ALL_LANES, own != 0); left; left &= left - 1) {
                const int holder = __ffs(left) - 1;
                const u32 bits = __shfl_sync(ALL_LANES, own, holder);
                recheck_word(question, query, (first + holder) * WARP, bits);
            }
        }
    }

    template <class Question>
    __device__ void run(const Question& question, int count, u64* tally) {
        for (i64 index = warp_index(); index < count; index += warp_count()) {
            recheck_block(question, candidates.listed[index]);
        }
        if (lane() == 0 && hits) atomicAdd(tally + HITS, hits);
        if (lane() == 0 && misses) atomicAdd(tally + MISSES, misses);
    }
};

extern "C" __global__ void recheck_weight_within(WeightWithin question, Rows rows, Queries queries,
                                                 Places targets, Candidates candidates, int count,
                                                 u64* tally) {
    Rechecker{rows, queries, targets, candidates}.run(question, count, tally);
}

extern "C" __global__ void recheck_components(Components question, Rows rows, Queries queries,
                                              Places targets, Candidates candidates, int count,
                                              u64* tally) {
    Rechecker{rows, queries, targets, candidates}.run(question, count, tally);
}

extern "C" __global__ void recheck_least_label(LeastLabel question, Rows rows, Queries queries,
                                               Places targets, Candidates candidates, int count,
                                               u64* tally) {
    Rechecker{rows, queries, targets, candidates}.run(question, count, tally);
}

extern "C" __global__ void recheck_nearest(Nearest question, Rows rows, Queries queries,
                                           Places targets, Candidates candidates, int count,
                                           u64* tally) {
    Rechecker{rows, queries, targets, candidates}.run(question, count, tally);
}

extern "C" __global__ void recheck_nearest_outside(NearestOutside question, Rows rows,
                                                   Queries queries, Places targets,
                                                   Candidates candidates, int count, u64* tally) {
    Rechecker{rows, queries, targets, candidates}.run(question, count, tally);
}
