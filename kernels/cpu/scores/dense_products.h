// float64 dot products of dense rows with dense points, both taken about an origin.
//
// As in BLAS, both sides are packed first: the points into panels with one in each SIMD lane, and
// the rows into groups whose values are broadcast. A group leaves out the columns in which all its
// rows are at the origin, as the background of images is.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/threads.h"

namespace gpukm::GPUKM_ISA {

// Resizes a buffer that is kept between tiles, so that its pages are touched only once.
template <class T>
void grow(Buffer<T>& buffer, size_t size) {
    if (buffer.size() >= size) return;
    buffer = Buffer<T>();
    buffer.resize(size);
}

class DenseProducts {
   public:
    // A tile of kGroup rows and kPanel points fills 12 registers.
    static constexpr size_t kGroup = 6, kVectors = 2, kPanel = kVectors * kLanes<double>;

    Buffer<double> row_norms, point_norms;

    DenseProducts(const double* origin, size_t d)
        : d_(d),
          chunks_(d / kMostDepth + 1),
          depth_((d + chunks_ - 1) / chunks_),
          origin_(origin, origin + d) {}

    // A bound on the error of norms - 2 * product, as a share of the norms. With u the unit
    // roundoff, the product's terms are rounded at most `depth` times, and those of the norms and
    // of the reference distance, which is at most twice the norms, `lane` times and twice more. The
    // centring adds 4u, the bounds' own operations 5u, and second-order errors less than 3u.
    double slack() const {
        const double depth = depth_ + chunks_, lane = d_ / kReferenceLanes + 7;
        return (depth + 3 * lane + 16) * 0x1p-53;
    }

    template <class Real>
    void pack(const Threads& threads, const Rows& rows, const Rows& points) {
        const size_t groups = (rows.n + kGroup - 1) / kGroup;
        const size_t panels = (points.n + kPanel - 1) / kPanel;
        grow(groups_, groups * kGroup * d_), grow(columns_, groups * d_);
        grow(starts_, groups * (chunks_ + 1)), grow(row_norms, groups * kGroup);
        grow(panels_, panels * kPanel * d_), grow(point_norms, panels * kPanel);
        threads.for_spans(groups + panels, 8.0 * d_, [&](Span span) {
            Buffer<double> centred(std::max(kGroup, kPanel) * d_);
            for (size_t item = span.first; item < span.end; item++) {
                if (item < groups) {
                    centre<Real>(rows, item * kGroup, kGroup, centred.data(), row_norms);
                    pack_group(item, centred.data());
                } else {
                    const size_t panel = item - groups;
                    centre<Real>(points, panel * kPanel, kPanel, centred.data(), point_norms);
                    pack_panel(panel, centred.data());
                }
            }
        });
    }

    // Writes out[row * stride + point]. The spans start at a group and a panel, and are padded.
    void multiply(Span rows, Span points, double* out, size_t stride) const {
        const size_t first_group = rows.first / kGroup;
        const size_t groups = (rows.end - rows.first + kGroup - 1) / kGroup;
        const size_t ahead = round_up(depth_ * kPanel * sizeof(double) / groups, kCacheLine);
        for (size_t chunk = 0; chunk < chunks_; chunk++) {
            for (size_t point = points.first; point < points.end; point += kPanel) {
                const double* panel = &panels_[point * d_];
                const char* next = (const char*)(panel + chunk * depth_ * kPanel);
                if (point + kPanel < points.end) next += kPanel * d_ * sizeof(double);
                for (size_t i = 0; i < groups; i++) {
                    const size_t group = first_group + i;
                    prefetch(next + i * ahead, ahead);
                    add_tile(group, chunk, panel, out + group * kGroup * stride + point, stride);
                }
            }
        }
    }

   private:
    static constexpr size_t kMostDepth = 208;  // of a chunk of columns: a panel's stays in L1

    // Rows past the last are at the origin.
    template <class Real>
    void centre(const Rows& rows, size_t first, size_t count, double* to, Buffer<double>& norms) {
        RowReader<Real> reader(rows);
        for (size_t row = first; row < first + count; row++, to += d_) {
            if (row < rows.n) {
                const Real* x = reader[row];
                for (size_t i = 0; i < d_; i++) to[i] = x[i] - origin_[i];
            } else {
                std::fill_n(to, d_, 0);
            }
            norms[row] = reference_norm(to, d_, false);
        }
    }

    void pack_group(size_t group, const double* centred) {
        double* const values = &groups_[group * kGroup * d_];
        u32 *const columns = &columns_[group * d_], *const starts = &starts_[group * (chunks_ + 1)];
        size_t kept = 0;
        for (size_t chunk = 0; chunk < chunks_; starts[++chunk] = kept) {
            for (size_t i = chunk * depth_; i < std::min(d_, (chunk + 1) * depth_); i++) {
                u64 bits = 0;
                GPUKM_UNROLL
                for (size_t r = 0; r < kGroup; r++)
                    bits |= std::bit_cast<u64>(values[kept * kGroup + r] = centred[r * d_ + i]);
                columns[kept] = i;
                kept += bits != 0;
            }
        }
        starts[0] = 0;
    }

    void pack_panel(size_t panel, const double* centred) {
        double* const values = &panels_[panel * kPanel * d_];
        for (size_t i = 0; i < d_; i++) {
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kPanel; lane++)
                values[i * kPanel + lane] = centred[lane * d_ + i];
        }
    }

    GPUKM_INLINE void add_tile(size_t group, size_t chunk, const double* panel, double* out,
                               size_t stride) const {
        const u32* const starts = &starts_[group * (chunks_ + 1) + chunk];
        const u32* column = &columns_[group * d_] + starts[0];
        const u32* const end = &columns_[group * d_] + starts[1];
        const double* values = &groups_[group * kGroup * d_] + starts[0] * kGroup;
        GPUKM_UNROLL
        for (size_t r = 0; r < kGroup; r++) prefetch(out + r * stride, kPanel * sizeof(double));
        Doubles sums[kGroup][kVectors] = {};
        _Pragma("GCC unroll 2") for (; column < end; column++, values += kGroup) {
            Doubles lanes[kVectors];
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++)
                lanes[v] = load(panel + *column * kPanel + v * kLanes<double>);
            GPUKM_UNROLL
            for (size_t r = 0; r < kGroup; r++) {
                const Doubles value = broadcast(values[r]);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[r][v] = multiply_add(lanes[v], value, sums[r][v]);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kGroup * kVectors; i++) {
            double* const to = out + i / kVectors * stride + i % kVectors * kLanes<double>;
            const Doubles sum = sums[i / kVectors][i % kVectors];
            store(to, chunk ? load(to) + sum : sum);
        }
    }

    const size_t d_, chunks_, depth_;
    const Buffer<double> origin_;
    Buffer<double> groups_;  // [group][kept column][row]
    Buffer<u32> columns_;    // [group][kept column]: which column that is
    Buffer<u32> starts_;     // [group][chunk]: how many kept columns come before it
    Buffer<double> panels_;  // [panel][column][lane]
};

}  // namespace gpukm::GPUKM_ISA
