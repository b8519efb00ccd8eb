// What a screen does with its scores. Both screen_tensor.cu and screen_simt.cu give each thread
// THREAD_ROWS rows, and LANE_SLOTS slots of each group of centres (shortlist.cuh). They call:
//
//   reducer.begin_row(i, row, is_real)    for each row; one that is not real only pads the tile
//   reducer.add_group(group, score)       where score(i, slot) is as in ranking.cuh
//   reducer.end_run(group)                after some groups, of which this is the last
//
// Parameters: REDUCER, PENALIZED, and Task, which is Worklist for LABEL and otherwise Candidates.
#include "common/candidates.cuh"
#include "common/ranking.cuh"

enum { LABEL, KEEP, GUESS, GUESS_WARD, KEEP_MUTUAL };
constexpr bool MUTUAL = REDUCER == KEEP_MUTUAL;

__device__ inline Selection selection_of(const Candidates& candidates, Window window) {
    return {candidates.listed, window.start + window.size, window};
}

__device__ inline Selection selection_of(const Worklist& work, Window window) {
    const int* counters = work.counters;
    const bool coarse_runs = !counters[COARSE_RESTING];
    if (*work.halted || (COARSE && !coarse_runs)) return {nullptr, 0, window};
    if (DIRECT && work.direct_cost)
        return {work.crowded, steps_down(work) * counters[CROWDED], window};
    if (!COARSE && coarse_runs) return {work.deferred, counters[DEFERRED], window};
    return active_rows(work, window);
}

// What the reducers of a search know of their rows, which are its queries.
struct QueryRows {
    const Candidates& candidates;
    const Terms& terms;
    int queries[THREAD_ROWS];  // -1 for padding
    Score slopes[THREAD_ROWS];

    // score + offset(query) <= unit() * reference distance.
    __device__ double unit() const {
        return DIRECT ? terms.tolerance : MANHATTAN ? *terms.scale : square(*terms.scale);
    }

    __device__ double offset(int query) const {
        return DIRECT ? -ESTIMATE_UNDERFLOW<Score> * unit()
                      : terms.norms[query] * (1.0 - terms.norm_error);
    }

    __device__ Score penalty(int group, int slot) const {
        if (!PENALIZED && !MUTUAL) return 0;
        return __ldg(candidates.penalties + center_at(group, slot, lane() % QUAD));
    }

    // The minimum undoes the overflow of a direct sum, which a negative penalty might outweigh.
    __device__ Score penalized(int i, Score score, Score penalty) const {
        return PENALIZED ? fma(slopes[i], penalty, DIRECT ? min(score, SPARE_SCORE) : score)
                         : score;
    }
};

// Sets the bit of each pair that may be within its query's limit or, if MUTUAL, its target's.
struct Keep : QueryRows {
    Score ceilings[THREAD_ROWS];  // a pair with a higher score is beyond the limit
    // If MUTUAL, the ceiling for a target's limit is target_unit * that limit + bases[i].
    Score bases[THREAD_ROWS], target_unit;

    __device__ void begin_row(int i, int query, bool is_real) {
        constexpr double UPWARD = sizeof(Score) == 4 ? 0x1p-20 : 0x1p-49;
        const double ceiling = candidates.limits[query] * unit() - offset(query);
        queries[i] = is_real ? query : -1;
        ceilings[i] = ceiling + (fabs(ceiling) * UPWARD + ESTIMATE_UNDERFLOW<Score>);
        if constexpr (PENALIZED) {
            const double given = candidates.slopes[query], slope = given * unit();
            slopes[i] = slope;
            if (given != 0 && !(slope > 0x1p-120 && slope < 0x1p120)) ceilings[i] = infinity();
        }
        if constexpr (MUTUAL) {
            bases[i] = -offset(query) + (fabs(offset(query)) * UPWARD + ESTIMATE_UNDERFLOW<Score>);
            target_unit = unit();
            if (!(unit() > 0x1p-120 && unit() < 0x1p120)) ceilings[i] = infinity();
        }
    }

    template <class ScoreOf>
    __device__ void add_group(int group, ScoreOf score) {
        u32 words[THREAD_ROWS][2] = {};
#pragma unroll
        for (int slot = 0; slot < LANE_SLOTS; ++slot) {
            const Score own = penalty(group, slot);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                const Score key = penalized(i, score(i, slot), own);
                if (!(key > ceilings[i]) | (MUTUAL && !(key > fma(target_unit, own, bases[i]))))
                    words[i][slot / 8] |= 1u << center_at(0, slot % 8, 0);
            }
        }
        // Each lane has two of every eight bits. The even lanes collect the first word.
        const int member = lane() % QUAD, odd = member % 2;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const u32 low = words[i][0] << 2 * member, high = words[i][1] << 2 * member;
            u32 word = (odd ? high : low) | __shfl_xor_sync(ALL_LANES, odd ? low : high, 1);
            word |= __shfl_xor_sync(ALL_LANES, word, 2);
            if (member < 2 && queries[i] >= 0)
                candidates.bits[(i64)queries[i] * candidates.words + 2 * group + odd] = word;
        }
    }

    __device__ void end_run(int) {}
};

// Finds the most promising target of each *class*: the targets that have the same position in their
// groups, within one run of groups. It stores the lowest key, with the group in the low bits. A bad
// guess only costs time, so nothing here needs a bound.
struct Guess : QueryRows {
    Score offsets[THREAD_ROWS];
    float minima[THREAD_ROWS][LANE_SLOTS];

    __device__ void begin_row(int i, int query, bool is_real) {
        queries[i] = is_real ? query : -1;
        offsets[i] = offset(query) + 0x1p-90;  // a subnormal key would lose its group
        if constexpr (PENALIZED)
            slopes[i] = candidates.slopes[query] * (REDUCER == GUESS ? unit() : 1);
#pragma unroll
        for (int slot = 0; slot < LANE_SLOTS; ++slot) minima[i][slot] = infinity();
    }

    template <class ScoreOf>
    __device__ void add_group(int group, ScoreOf score) {
        const int in_run = group % candidates.run;
#pragma unroll
        for (int slot = 0; slot < LANE_SLOTS; ++slot) {
            const Score own = penalty(group, slot);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                // For sizes a and b, Ward's cost is proportional to distance / (1 / a + 1 / b).
                const Score distance = score(i, slot) + offsets[i];
                const float key = REDUCER == GUESS ? penalized(i, distance, own)
                                                   : __fdividef(distance, slopes[i] - own);
                const int packed = (__float_as_int(key) & ~GROUP_MASK) | in_run;
                minima[i][slot] = min(minima[i][slot], __int_as_float(packed));
            }
        }
    }

    __device__ void end_run(int group) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            float* classes = candidates.guesses + (i64)max(queries[i], 0) * candidates.classes +
                             center_at(group / candidates.run, 0, lane() % QUAD);
#pragma unroll
            for (int slot = 0; slot < LANE_SLOTS; ++slot) {
                if (queries[i] >= 0) classes[center_at(0, slot, 0)] = minima[i][slot];
                minima[i][slot] = infinity();
            }
        }
    }
};

// Labels the rows, after one run of all the groups. screen_tensor.cu has a faster form of its own.
struct Label {
    const Worklist& work;
    const Terms& terms;
    Ranking rankings[THREAD_ROWS];
    int row;  // the one that this lane decides, or -1

    __device__ void begin_row(int i, int index, bool is_real) {
        rankings[i].clear();
        row = is_real && lane() % QUAD == i ? index : i ? row : -1;
    }

    template <class ScoreOf>
    __device__ void add_group(int group, ScoreOf score) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            Score least = SPARE_SCORE;
#pragma unroll
            for (int slot = 0; slot < LANE_SLOTS; ++slot) {
                rankings[i].slots[slot] = min(rankings[i].slots[slot], score(i, slot));
                least = min(least, score(i, slot));
            }
            rankings[i].add_group(group, least);
        }
    }

    __device__ void end_run(int) {
        decide(work, terms, rankings, DIRECT || row < 0 ? 0 : terms.reaches[row], row);
    }
};

__device__ inline Label reducer_for(const Worklist& work, const Terms& terms) {
    return {work, terms};
}

__device__ inline auto reducer_for(const Candidates& candidates, const Terms& terms) {
    if constexpr (REDUCER == KEEP || MUTUAL) {
        return Keep{{candidates, terms}};
    } else {
        return Guess{{candidates, terms}};
    }
}
