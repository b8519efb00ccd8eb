// Answers the questions of questions.cuh from a band's marked pairs, a warp to each listed query.
#include "neighbors/candidates.cuh"
#include "neighbors/queries.cuh"
#include "neighbors/questions.cuh"

constexpr int FEW_WORDS = 4;  // so many cost less to go over than 32 do to filter

struct Search {
    const Rows& rows;
    const Queries& queries;
    const Places& band;
    const Marks& marks;
    u64 hits = 0, misses = 0;

    // Each lane has a row of the band. What one row settles may spare the next its distance.
    template <class Question>
    __device__ void measure_word(const Question& question, int query, int first, u32 bits) {
        bool waits = bits >> lane() & 1 && first + lane() < band.count;
        const Group own = group_of_row(band, waits ? first + lane() : first);
        while (true) {
            waits = waits && wants(question, query, own) && limit_of(question, query) >= 0;
            const u32 waiting = __ballot_sync(ALL_LANES, waits);
            if (!waiting) return;
            const int next = __ffs(waiting) - 1, row = band.rows[first + next];
            const double distance = query_distance(queries, query, rows, row);
            const bool hit = distance <= marks.limits[query];
            hits += hit, misses += !hit;
            if (lane() == next) {
                if (distance <= limit_of(question, query)) record(question, query, row, distance);
                waits = false;
            }
            __syncwarp();  // every lane sees what was recorded
        }
    }

    // Each lane's word of marks, less the rows that have no tag or the skipped one. Most marks of a
    // query in a large cluster go here, at a few instructions a word.
    __device__ u32 filtered(u32 own, int first_word, int skipped) const {
#pragma unroll 8
        for (int word = 0; word < WARP; ++word) {
            const int tag = band.tags[min((first_word + word) * WARP + lane(), band.count - 1)];
            const u32 kept = __ballot_sync(ALL_LANES, tag != skipped && tag != NO_TAG);
            if (lane() == word) own &= kept;
        }
        return own;
    }

    // The lanes read 32 words of marks at a time.
    template <class Question>
    __device__ void measure_band(const Question& question, int query) {
        const u32* words = marks.bits + (i64)query * marks.words;
        for (int first = 0; first * WARP < band.count; first += WARP) {
            u32 own = (first + lane()) * WARP < band.count ? words[first + lane()] : 0;
            if (band.tags && __popc(__ballot_sync(ALL_LANES, own != 0)) > FEW_WORDS) {
                own = filtered(own, first, skipped_tag(question, query));
            }
            for (u32 left = __ballot_sync(ALL_LANES, own != 0); left; left &= left - 1) {
                const int holder = __ffs(left) - 1;
                const u32 bits = __shfl_sync(ALL_LANES, own, holder);
                measure_word(question, query, (first + holder) * WARP, bits);
            }
        }
    }

    template <class Question>
    __device__ void run(const Question& question, int count, u64* tally) {
        for (i64 index = warp_index(); index < count; index += warp_count()) {
            measure_band(question, marks.listed[index]);
        }
        if (lane() == 0 && hits) atomicAdd(tally + HITS, hits);
        if (lane() == 0 && misses) atomicAdd(tally + MISSES, misses);
    }
};

extern "C" __global__ void marks_weight_within(WeightWithin question, Rows rows, Queries queries,
                                               Places band, Marks marks, int count, u64* tally) {
    Search{rows, queries, band, marks}.run(question, count, tally);
}

extern "C" __global__ void marks_components(Components question, Rows rows, Queries queries,
                                            Places band, Marks marks, int count, u64* tally) {
    Search{rows, queries, band, marks}.run(question, count, tally);
}

extern "C" __global__ void marks_least_label(LeastLabel question, Rows rows, Queries queries,
                                             Places band, Marks marks, int count, u64* tally) {
    Search{rows, queries, band, marks}.run(question, count, tally);
}

extern "C" __global__ void marks_nearest(Nearest question, Rows rows, Queries queries, Places band,
                                         Marks marks, int count, u64* tally) {
    Search{rows, queries, band, marks}.run(question, count, tally);
}

extern "C" __global__ void marks_nearest_outside(NearestOutside question, Rows rows,
                                                 Queries queries, Places band, Marks marks,
                                                 int count, u64* tally) {
    Search{rows, queries, band, marks}.run(question, count, tally);
}
