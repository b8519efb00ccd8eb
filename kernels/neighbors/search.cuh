// The steps of a search (common/candidates.cuh) other than the screen. The file that includes this
// defines a Question (question.cuh) and its exact_value, which a whole warp computes for one pair.
#include "common/candidates.cuh"
#include "common/shortlist.cuh"

// If at most this many of 32 words have a bit set, `filtered` would cost more than it saves.
constexpr int FEW_WORDS = 4;

// One thread per query and per target, and one atomicAdd per warp.
extern "C" __global__ void list_queries(Question question, int count, Places targets,
                                        Candidates candidates, int for_guess) {
    if (PENALIZED && thread_index() < targets.count) {
        // This also covers the rounding of the slope. A penalty that is too low only costs time.
        const double penalty = penalty_of(question, targets.rows[thread_index()]);
        candidates.penalties[thread_index()] =
            min(penalty - fabs(penalty) * 0x1p-20, 0x1p120) - 0x1p-120;
    }
    if (IS_MUTUAL<Question> && thread_index() < targets.count) {
        // This also covers the screen's roundings. A limit past float32's range becomes infinite.
        const double own = max(target_limit_of(question, targets.rows[thread_index()]), 0.0);
        candidates.penalties[thread_index()] = own * (1 + 0x1p-20) + 0x1p-120;
    }
    const int query = min(thread_index(), (i64)count - 1);
    const RowRange range =
        range_of_node(targets.summaries, 1, targets.first, targets.first + targets.count);
    const double limit = limit_of(question, query);
    const bool needs = thread_index() < count && limit > ANSWERED && wants(question, query, range);
    const u32 needing = __ballot_sync(ALL_LANES, needs);
    int start = 0;
    if (lane() == 0 && needing) start = atomicAdd(candidates.tally + LISTED, (u64)__popc(needing));
    start = __shfl_sync(ALL_LANES, start, 0);
    if (needs) {
        candidates.listed[start + __popc(needing & ((1u << lane()) - 1))] = query;
        candidates.limits[query] = limit;
        if (PENALIZED) candidates.slopes[query] = slope_of(question, query, for_guess);
    }
}

// Clears the bits past the last target, and counts the others. One warp per listed query.
extern "C" __global__ void count_candidates(Candidates candidates, int count, int targets) {
    u64 total = 0, most = 0;
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        u32* words = candidates.bits + (i64)candidates.listed[index] * candidates.words;
        u32 own = 0;
        for (int word = lane(); word * WARP < targets; word += WARP) {
            if (word == targets / WARP) words[word] &= (1u << targets % WARP) - 1;
            own += __popc(words[word]);
        }
        own = warp_sum(own), total += own, most = max(most, (u64)own);
    }
    if (lane() == 0 && total) {
        atomicAdd(candidates.tally + SURVIVORS, total);
        atomicMax(candidates.tally + MOST_SURVIVORS, most);
    }
}

struct Rechecker {
    const Question& question;
    const Rows& rows;
    const Queries& queries;
    const Places& targets;
    const Candidates& candidates;
    bool serves_targets;  // not by a guess, whose pair comes again as a candidate
    u64 misses = 0;

    // Called by a whole warp.
    __device__ void recheck_pair(int query, int row) {
        const bool known = is_known(question, query, row);
        if (known && !serves_targets) return;
        const double value = exact_value(question, queries, query, rows, row);
        if (lane() == 0) {
            const bool for_target = serves_targets && value <= target_limit_of(question, row);
            misses += PENALIZED || (value > candidates.limits[query] && !for_target);
            if (!known && (PENALIZED || value <= limit_of(question, query)))
                record(question, query, row, value);
            if (for_target) record_for_target(question, query, row, value);
        }
        __syncwarp();  // every lane sees what was recorded
    }

    // Rechecks the candidates among the 32 targets from `first` on, one target per lane. The warp
    // computes one distance at a time. After each, the lanes ask again whether their targets are
    // still wanted, because the new answer may have made them unnecessary.
    __device__ void recheck_word(int query, int first, u32 bits) {
        bool waits = bits >> lane() & 1;
        const RowRange own = range_of_row(targets, waits ? first + lane() : first);
        while (true) {
            waits = waits && wants(question, query, own) &&
                    (PENALIZED || limit_of(question, query) > ANSWERED);
            const u32 waiting = __ballot_sync(ALL_LANES, waits);
            if (!waiting) return;
            recheck_pair(query, targets.rows[first + __ffs(waiting) - 1]);
            waits &= lane() != __ffs(waiting) - 1;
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
    __device__ void recheck_block(int query) {
        const u32* words = candidates.bits + (i64)query * candidates.words;
        for (int first = 0; first * WARP < targets.count; first += WARP) {
            u32 own = (first + lane()) * WARP < targets.count ? words[first + lane()] : 0;
            if (targets.labels && __popc(__ballot_sync(ALL_LANES, own != 0)) > FEW_WORDS) {
                own = filtered(own, first, skipped_label(question, query));
            }
            for (u32 left = __ballot_sync(ALL_LANES, own != 0); left; left &= left - 1) {
                const int holder = __ffs(left) - 1;
                const u32 bits = __shfl_sync(ALL_LANES, own, holder);
                recheck_word(query, (first + holder) * WARP, bits);
            }
        }
    }
};

// Both kernels have one warp per listed query.
extern "C" __global__ void recheck_candidates(Question question, Rows rows, Queries queries,
                                              Places targets, Candidates candidates, int count) {
    Rechecker rechecker{question, rows, queries, targets, candidates, IS_MUTUAL<Question>};
    for (i64 index = warp_index(); index < count; index += warp_count())
        rechecker.recheck_block(candidates.listed[index]);
    if (lane() == 0 && rechecker.misses) atomicAdd(candidates.tally + MISSES, rechecker.misses);
}

// Rechecks the `wanted` best of each query's guesses. Lane i % 32 alone touches class i.
extern "C" __global__ void recheck_guesses(Question question, Rows rows, Queries queries,
                                           Places targets, Candidates candidates, int count,
                                           int wanted) {
    Rechecker rechecker{question, rows, queries, targets, candidates, false};
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const int query = candidates.listed[index];
        float* keys = candidates.guesses + (i64)query * candidates.classes;
        for (int left = min(wanted, candidates.classes); left; --left) {
            int own = lane();
            for (int other = own + WARP; other < candidates.classes; other += WARP)
                own = keys[other] < keys[own] ? other : own;
            const float key = keys[own], least = warp_min(key);
            if (!(least < (float)infinity())) break;
            const int holder = __ffs(__ballot_sync(ALL_LANES, key == least)) - 1;
            const int group = own / GROUP * candidates.run + (__float_as_int(key) & GROUP_MASK);
            const int place = __shfl_sync(ALL_LANES, group * GROUP + own % GROUP, holder);
            if (lane() == holder) keys[own] = infinity();
            if (place < targets.count) rechecker.recheck_pair(query, targets.rows[place]);
        }
    }
}
