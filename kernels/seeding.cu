// One step of greedy k-means++ is draw, try, total, keep. The step's number lives on the device,
// so the host only repeats the same launches. Row i is in strand i % STRANDS, and a total adds
// along each strand and then across them, in order. The variant defines STRANDS.
#include "common/reference.cuh"

struct Potential {
    const double* weights;  // or none
    double* nearest;        // each row's reference distance to its nearest seed
    double* trials;         // [candidate, row]: the same, were the candidate a seed
    double* totals;
    Real* dense;    // for sparse rows only, [candidate, column]: the candidates, written out
    double* norms;  // and their norms
    int* candidates;
    int* seeds;
    int* step;
    int count;
    int candidate_count;
};

// Without distances, the weight alone.
__device__ inline double mass(const Potential& potential, const double* distances, int row) {
    return multiply(potential.weights ? potential.weights[row] : 1.0,
                    distances ? distances[row] : 1.0);
}

// A block of STRANDS threads fills `sums`, and each gets the total.
__device__ inline double add_strands(const Potential& potential, const double* distances,
                                     double* sums) {
    double sum = 0;
#pragma unroll 8
    for (int row = threadIdx.x; row < potential.count; row += STRANDS) {
        sum = add(sum, mass(potential, distances, row));
    }
    sums[threadIdx.x] = sum;
    __syncthreads();  // every thread reads every strand
    double total = 0;
    for (int strand = 0; strand < STRANDS; ++strand) total = add(total, sums[strand]);
    return total;
}

// The first place at which the running sum passes `target`; 0 if it never does.
template <class Term>
__device__ inline int passing_place(int count, double target, Term term) {
    double sum = 0;
    int passed = 0;
#pragma unroll 8
    for (int place = 0; place < count; ++place) {
        sum = add(sum, term(place));
        passed += sum > target;
    }
    return passed ? count - passed : 0;
}

// One block. `uniforms` is [step, candidate, 2].
extern "C" __global__ void draw_candidates(Potential potential, const double* uniforms) {
    __shared__ double sums[STRANDS];
    const double* distances = *potential.step ? potential.nearest : nullptr;
    const double total = add_strands(potential, distances, sums);
    if (threadIdx.x >= potential.candidate_count) return;
    const double* pair =
        uniforms + 2 * ((i64)*potential.step * potential.candidate_count + threadIdx.x);
    const int strand =
        passing_place(STRANDS, multiply(pair[0], total), [&](int i) { return sums[i]; });
    const int length = (potential.count - strand + STRANDS - 1) / STRANDS;
    const int along = passing_place(length, multiply(pair[1], sums[strand]), [&](int i) {
        return mass(potential, distances, i * STRANDS + strand);
    });
    potential.candidates[threadIdx.x] = along * STRANDS + strand;
}

// For sparse rows, between draw and try. A block to a candidate.
extern "C" __global__ void spread_candidates(Potential potential, Rows rows) {
    Real* center = potential.dense + (i64)blockIdx.x * rows.width;
    for (int column = threadIdx.x; column < rows.width; column += blockDim.x) center[column] = 0;
    __syncthreads();  // other threads write the stored values
    const Row row = row_of(rows, potential.candidates[blockIdx.x]);
    for (int place = threadIdx.x; place < row.length; place += blockDim.x) {
        center[row.column(place)] = as_real(row.values[place]);
    }
    __syncthreads();  // the first warp reads them all
    if (threadIdx.x >= WARP) return;
    const double norm = reference_norm(center, rows.width);
    if (lane() == 0) potential.norms[blockIdx.x] = norm;
}

// A warp to a row and a candidate.
extern "C" __global__ void try_candidates(Potential potential, Rows rows, Real tolerance) {
    const int candidates = potential.candidate_count;
    for (i64 pair = warp_index(); pair < (i64)rows.count * candidates; pair += warp_count()) {
        const i64 index = pair / candidates, candidate = pair % candidates;
        const Row row = row_of(rows, index);
        const Value* center = row_of(rows, potential.candidates[candidate]).values;
        double nearest = *potential.step ? potential.nearest[index] : infinity();
        if constexpr (SPARSE) {
            const Centers dense = {potential.dense, potential.norms, candidates};
            nearest = min(nearest, max(distance_to(rows, row, dense, candidate), 0.0));
        } else if (!(warp_sum(estimate(row, center, lane(), WARP)) >
                     estimate_limit(nearest, tolerance))) {
            nearest = min(nearest, reference_distance(row, center));
        }
        if (lane() == 0) potential.trials[candidate * rows.count + index] = nearest;
    }
}

// A block to a candidate.
extern "C" __global__ void total_trials(Potential potential) {
    __shared__ double sums[STRANDS];
    const double* trial = potential.trials + (i64)blockIdx.x * potential.count;
    const double total = add_strands(potential, trial, sums);
    if (threadIdx.x == 0) potential.totals[blockIdx.x] = total;
}

extern "C" __global__ void keep_best(Potential potential) {
    i64 best = 0;
    for (int candidate = 1; candidate < potential.candidate_count; ++candidate) {
        if (potential.totals[candidate] < potential.totals[best]) best = candidate;
    }
    for (i64 row = thread_index(); row < potential.count; row += thread_count()) {
        potential.nearest[row] = potential.trials[best * potential.count + row];
    }
    if (thread_index() == 0) potential.seeds[(*potential.step)++] = potential.candidates[best];
}
