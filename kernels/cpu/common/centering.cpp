// Choosing the origin, the scale and the dominant columns from evenly spaced rows.

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kSampledRows = 64;

template <class Real>
Real farthest_value(const Real* x, const Real* origin, size_t d) {
    Vector<Real> most{};
    for (size_t i = 0; i < d; i += kLanes<Real>)
        most = maximum(absolute(load_upto(x + i, d - i) - load(origin + i)), most);
    return largest_lane(most);
}

inline double nth_smallest(std::vector<double>& values, size_t rank) {
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[rank];
}

// Rows over 1,024 times the usual size are ignored.
template <class Real>
void Centering::center(const Rows& rows, bool centred) {
    Buffer<Real>& origin = std::get<Buffer<Real>>(origins_);
    origin.resize(round_up(rows.d, kLanes<float>));
    RowReader<Real> reader(rows);
    const size_t step = (rows.n + kSampledRows - 1) / kSampledRows;
    std::vector<double> sizes, nonzero;
    for (size_t row = 0; row < rows.n; row += step) {
        sizes.push_back(farthest_value(reader[row], origin.data(), rows.d));
        if (sizes.back() > 0) nonzero.push_back(sizes.back());
    }
    if (nonzero.empty()) return;
    const double usual = nth_smallest(nonzero, (nonzero.size() - 1) / 2);
    std::vector<size_t> typical;
    for (size_t i = 0; i < sizes.size(); i++)
        if (sizes[i] <= 1024 * usual) typical.push_back(i * step);

    double spread = 0;
    if (centred) {
        std::vector<double> sum(d);
        for (size_t row : typical) {
            const Real* x = reader[row];
            for (size_t i = 0; i < d; i++) sum[i] += x[i];
        }
        for (size_t i = 0; i < d; i++) origin[i] = sum[i] / typical.size();
        for (size_t row : typical)
            spread = std::max<double>(spread, farthest_value(reader[row], origin.data(), d));
    }
    const int reach = is_double ? 400 : 110, exponent = std::ilogb(spread > 0 ? spread : usual);
    // Ordinary sizes are left as they are, so that the direct screen can read the rows in place.
    if (exponent < -8 || exponent > 16)
        scale = std::ldexp(1.0, -std::clamp(exponent, -reach, reach));
}

// A column is dominant if, in one row of 16, it is 128 times as large as a row's small values.
template <class Real>
void Centering::find_dominant(const Rows& rows) {
    const size_t step = (rows.n + kSampledRows - 1) / kSampledRows;
    std::vector<double> small, sizes;
    for (size_t row = 0; row < rows.n; row += step) {
        const SparseRow<Real> x(rows, row);
        sizes.clear();
        for (size_t place = 0; place < x.size; place += 1 + x.size / 32)
            if (x.values[place] != 0) sizes.push_back(std::fabs(x.values[place]));
        if (!sizes.empty()) small.push_back(nth_smallest(sizes, sizes.size() / 16));
    }
    if (small.empty()) return;
    const double large = 128 * nth_smallest(small, small.size() / 2);
    std::vector<u32> columns;
    for (size_t row = 0; row < rows.n; row += step) {
        const SparseRow<Real> x(rows, row);
        for (size_t place = 0; place < x.size; place++)
            if (std::fabs(x.values[place]) > large) columns.push_back(x.column(place));
    }
    std::sort(columns.begin(), columns.end());
    for (size_t i = 0, last = small.size() / 16; last < columns.size(); i++, last++)
        if (columns[i] == columns[last] && (!i || columns[i - 1] != columns[i]))
            dominant.push_back(columns[i]);
    if (!dominant.empty()) dominant_place.assign(d, -1);
    for (size_t i = 0; i < dominant.size(); i++) dominant_place[dominant[i]] = i;
}

Centering::Centering(const Rows& rows, bool centred)
    : d(rows.d), is_double(rows.type == Rows::kFloat64) {
    if (!rows.sparse()) {
        is_double ? center<double>(rows, centred) : center<float>(rows, centred);
        return;
    }
    const Rows stored{rows.type, rows.offset(rows.n), 1, rows.data};
    is_double ? center<double>(stored, false) : center<float>(stored, false);
    is_double ? find_dominant<double>(rows) : find_dominant<float>(rows);
}

}  // namespace gpukm::GPUKM_ISA
