// The sequential parts of k-means++ by rejection sampling. They run on the host for every backend,
// and gpukm/backends/numpy/seeding_steps.py is the twin.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "common/arguments.h"
#include "common/base.h"
#include "common/randomness.h"
#include "common/team.h"

namespace gpukm {
namespace {

double uniform(u64 key, u64 row, u64 column) {
    return (u32(advance(advance(key, row), column) >> 32) + 0.5) * 0x1p-32;
}

// -log(1 - u)
double exponential(double u) {
    const u64 bits = std::bit_cast<u64>(1 - u);
    const u64 digits = bits << 12 >> 12;  // in integers, so that there is no branch to mispredict
    const int is_low = digits < std::bit_cast<u64>(0.7071067811865476) << 12 >> 12;
    const double near_one = std::bit_cast<double>(digits | u64(1022 + is_low) << 52);
    const double ratio = (1 - near_one) / (1 + near_one);
    double series = 0;
    GPUKM_UNROLL
    for (int term = 9; term >= 0; term--) series = series * (ratio * ratio) + 1.0 / (2 * term + 1);
    return 2 * ratio * series - (int(bits >> 52) - 1022 - is_low) * 0.6931471805599453;
}

// Draws rows in proportion to their rates, in constant expected time, by a guide table.
class RateTable {
   public:
    RateTable(const double* rates, size_t n) : ends_(n), guide_(n + 2) {
        std::partial_sum(rates, rates + n, ends_.begin());
        for (const double end : ends_) guide_[cell_of(end) + 1]++;
        std::partial_sum(guide_.begin(), guide_.end(), guide_.begin());
    }

    double total() const { return ends_.back(); }

    // The first row whose cumulative rate is at least u * total.
    size_t row_at(double u) const {
        const double value = u * total();
        size_t row = guide_[cell_of(value)];
        while (ends_[row] < value) row++;
        return row;
    }

   private:
    size_t cell_of(double value) const { return value / total() * ends_.size(); }

    std::vector<double> ends_;
    std::vector<u32> guide_;  // [cell]: how many rows end in earlier cells
};

struct Event {
    double time;
    i64 place;
};

// The places of the events before time 1, stably sorted by time. Those times are uniform, so a
// counting sort leaves few for an insertion sort to move.
std::vector<i64> places_by_time(std::vector<Event>& events) {
    std::erase_if(events, [](const Event& event) { return !(event.time < 1); });
    const size_t n = events.size();
    std::vector<u32> starts(n + 2);
    for (const Event& event : events) starts[size_t(event.time * n) + 1]++;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Event> sorted(n);
    for (const Event& event : events) sorted[starts[size_t(event.time * n)]++] = event;
    for (size_t i = 1; i < n; i++)
        for (size_t j = i; j && sorted[j].time < sorted[j - 1].time; j--)
            std::swap(sorted[j], sorted[j - 1]);
    std::vector<i64> places(n);
    for (size_t i = 0; i < n; i++) places[i] = sorted[i].place;
    return places;
}

std::vector<i64> proposals(nb::handle map_tasks, size_t n, const i64* positions,
                           const double* rates, u64 sample_key, u64 key) {
    const RateTable table(rates, n);
    const double total = table.total();
    const size_t later = size_t(total + 8 * std::sqrt(total)) + 32;
    std::vector<Event> events(n + later);  // each row's first, and then the later ones
    run_loop(map_tasks, events.size(), 20, [&](Span span, size_t) {
        for (size_t i = span.first; i < std::min(n, span.end); i++)
            events[i] = {exponential(uniform(sample_key, positions[i], 0)) / rates[i], i64(i)};
        for (size_t i = std::max(n, span.first); i < span.end; i++)
            events[i].time = exponential(uniform(key, i - n, 0));
        for (size_t i = std::max(n, span.first); i < span.end; i++)
            events[i].place = table.row_at(uniform(key, i - n, 1));
    });
    double elapsed = 0;
    for (Event& event : std::span(events).subspan(n)) {
        const double time = (elapsed += event.time) / total;
        event.time = time > events[event.place].time ? time : kNoLimit;
    }
    return places_by_time(events);
}

// seeding_steps.Targets, with protocol.Pairs: what the proposals would do to some rows.
struct Targets {
    const i64* positions;
    const double* weights;
    double* nearest;
    const i64* offsets;
    const i32* rows;
    const double* distances;

    void bring_nearer(size_t seed) const {
        for (i64 pair = offsets[seed]; pair < offsets[seed + 1]; pair++)
            nearest[rows[pair]] = std::min(nearest[rows[pair]], distances[pair]);
    }

    // A candidate's gain on all the rows but its own.
    double gain(size_t candidate, i64 position) const {
        double total = 0;
        for (i64 pair = offsets[candidate]; pair < offsets[candidate + 1]; pair++) {
            const size_t row = rows[pair];
            const double saved = std::max(nearest[row] - distances[pair], 0.0);
            total += saved * (positions[row] == position ? 0 : weights[row]);
        }
        return total;
    }
};

using TargetArrays = std::tuple<Array<const i64>, Array<const double>, Array<double>,
                                Array<const i64>, Array<const i32>, Array<const double>>;

Targets targets_of(const TargetArrays& arrays, size_t proposals) {
    const auto& [positions, weights, nearest, offsets, rows, distances] = arrays;
    const size_t n = positions.size(), pairs = rows.size();
    const i64* starts = data_of(offsets, proposals + 1);
    require(starts[0] == 0 && std::is_sorted(starts, starts + proposals + 1) &&
                size_t(starts[proposals]) == pairs && all_below(rows.data(), pairs, n),
            "the pairs are of other rows");
    return {positions.data(), data_of(weights, n), data_of(nearest, n),
            starts,           rows.data(),         data_of(distances, pairs)};
}

struct StepRule {
    size_t candidates, window, most_seeds;
};

// Returns the chosen proposals, and moves `next` past the last one that was a candidate.
std::vector<i64> greedy_steps(const Targets& sample, const Targets& batch,
                              std::span<const i64> numbers, const double* thresholds, StepRule rule,
                              i64& next) {
    std::vector<i64> chosen, accepted;
    for (size_t at = 0; chosen.size() < rule.most_seeds; accepted.clear()) {
        for (; accepted.size() < rule.candidates; at++) {
            if (at == numbers.size() || numbers[at] >= next + i64(rule.window)) return chosen;
            if (thresholds[at] < batch.nearest[at]) accepted.push_back(at);
        }
        size_t best = accepted[0];
        double most = -1;
        for (const size_t each : accepted) {
            const double gain = batch.weights[each] * batch.nearest[each] +
                                sample.gain(each, batch.positions[each]);
            if (gain > most) most = gain, best = each;
        }
        sample.bring_nearer(best), batch.bring_nearer(best);
        chosen.push_back(best), next = numbers[at - 1] + 1;
    }
    return chosen;
}

}  // namespace

void define_seeding_steps(nb::module_ m) {
    m.def(
        "proposals",
        [](nb::handle map_tasks, Array<const i64> positions, Array<const double> rates,
           u64 sample_key, u64 key) {
            const size_t n = positions.size();
            const double* rate = data_of(rates, n);
            require(
                n > 0 && std::all_of(rate, rate + n, [](double r) { return r > 0 && r < 1e12; }),
                "each row needs a rate");
            std::vector<i64> places;
            {
                nb::gil_scoped_release unlocked;
                places = proposals(map_tasks, n, positions.data(), rate, sample_key, key);
            }
            return array_of(std::move(places));
        },
        "map_tasks"_a, array("positions"), array("rates"), "sample_key"_a, "key"_a);
    m.def(
        "greedy_steps",
        [](TargetArrays sample, TargetArrays batch, Array<const i64> numbers,
           Array<const double> thresholds, size_t candidates, size_t window, size_t most_seeds,
           i64 next) {
            const size_t n = numbers.size();
            require(candidates > 0 && std::get<0>(batch).size() == n, "the batch is not whole");
            std::vector<i64> chosen;
            {
                nb::gil_scoped_release unlocked;
                chosen =
                    greedy_steps(targets_of(sample, n), targets_of(batch, n), {numbers.data(), n},
                                 data_of(thresholds, n), {candidates, window, most_seeds}, next);
            }
            return std::tuple(array_of(std::move(chosen)), next);
        },
        array("sample"), array("batch"), array("numbers"), array("thresholds"), "candidates"_a,
        "window"_a, "most_seeds"_a, "next"_a);
}

}  // namespace gpukm
