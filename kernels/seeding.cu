// Greedy k-means++ on a few thousand rows. One step launches draw_candidates, try_candidates,
// total_trials and keep_best. The step's number is kept on the device, so the host repeats the same
// launches k times and never waits.
//
// Floating-point totals are added in a fixed order, so that every backend draws the same rows: row
// i goes into partial sum i % PARTIAL_SUMS, and the partial sums are then added in order.
//
// Parameter: PARTIAL_SUMS.
#include "common/reference.cuh"

// The state of k-means++, whose *potential* is the sum of weight * distance to the nearest seed.
struct Potential {
    const double* weights;  // [row], or null
    double* nearest;        // [row]: the reference distance to its nearest seed
    double* trials;         // [candidate, row]: `nearest`, if that candidate became a seed
    double* totals;         // [candidate]: the potential, if it became a seed
    Real* dense;            // [candidate, column]: dense copies; for CSR rows only
    double* norms;          // [candidate]: their norms; for CSR rows only
    int* candidates;
    int* seeds;
    int* step;
    int count;
    int candidate_count;
};

// weight * distance, or just the weight if `distances` is null.
__device__ inline double mass(const Potential& potential, const double* distances, int row) {
    return multiply(potential.weights ? potential.weights[row] : 1.0,
                    distances ? distances[row] : 1.0);
}

// Fills `sums` with the partial sums, and returns their total to every thread. Called by a whole
// block of PARTIAL_SUMS threads.
__device__ inline double total_mass(const Potential& potential, const double* distances,
                                    double* sums) {
    double sum = 0;
#pragma unroll 8
    for (int row = threadIdx.x; row < potential.count; row += PARTIAL_SUMS) {
        sum = add(sum, mass(potential, distances, row));
    }
    sums[threadIdx.x] = sum;
    __syncthreads();  // every thread reads every partial sum
    double total = 0;
    for (int part = 0; part < PARTIAL_SUMS; ++part) total = add(total, sums[part]);
    return total;
}

// The first index at which the running sum of term(index) exceeds `target`, or 0 if it never does.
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

// Draws each candidate with probability proportional to its mass. `uniforms` is [step, candidate,
// 2]: the first number picks a partial sum, and the second a row within it. Launched as a single
// block.
extern "C" __global__ void draw_candidates(Potential potential, const double* uniforms) {
    __shared__ double sums[PARTIAL_SUMS];
    const double* distances = *potential.step ? potential.nearest : nullptr;
    const double total = total_mass(potential, distances, sums);
    if (threadIdx.x >= potential.candidate_count) return;
    const double* pair =
        uniforms + 2 * ((i64)*potential.step * potential.candidate_count + threadIdx.x);
    const int part =
        passing_place(PARTIAL_SUMS, multiply(pair[0], total), [&](int i) { return sums[i]; });
    const int length = (potential.count - part + PARTIAL_SUMS - 1) / PARTIAL_SUMS;
    const int along = passing_place(length, multiply(pair[1], sums[part]), [&](int i) {
        return mass(potential, distances, i * PARTIAL_SUMS + part);
    });
    potential.candidates[threadIdx.x] = along * PARTIAL_SUMS + part;
}

// For CSR rows, before try_candidates: makes a dense copy of each candidate. One block per
// candidate.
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

// Fills `trials`, one warp per pair of a row and a candidate. For dense rows, the reference
// distance is skipped if an estimate proves that the candidate is farther than the nearest seed.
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

// Fills `totals`. One block per candidate.
extern "C" __global__ void total_trials(Potential potential) {
    __shared__ double sums[PARTIAL_SUMS];
    const double* trial = potential.trials + (i64)blockIdx.x * potential.count;
    const double total = total_mass(potential, trial, sums);
    if (threadIdx.x == 0) potential.totals[blockIdx.x] = total;
}

// Makes the candidate with the lowest potential the next seed.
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
