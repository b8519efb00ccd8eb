// The search in which each row meets only the centres of the groups that it probes.
// gpukm/backends/group_search.py is the twin.
//
// The rows are listed by group, and a task is a `CenterSearch` from part of one list to that
// group's centres. It lays them out for itself, so no second copy of all the centres is needed.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "centroid/center_search.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/search.h"
#include "common/team.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
struct GroupedCenters {
    const Centering& centering;
    Screen screen;
    const Real* values;            // [centre, column]
    const i32* members;            // protocol.Groups
    std::span<const i32> offsets;  // likewise

    size_t groups() const { return offsets.size() - 1; }
    std::span<const i32> of(size_t group) const {
        return {members + offsets[group], members + offsets[group + 1]};
    }
};

struct Probes {
    const i32* groups;  // [row, probe], or -1
    size_t n, each;
};

// Each row's nearest centres so far, in order. Threads that search different groups share a row.
class NearestLists {
   public:
    const size_t count;

    NearestLists(size_t n, size_t count, double* distances, i32* indices)
        : count(count), distances_(distances), indices_(indices), states_(new State[n]) {
        std::fill_n(distances, n * count, kNoLimit), std::fill_n(indices, n * count, -1);
    }

    // A stale limit is too high, which costs only time.
    double limit(size_t row) const { return states_[row].limit.load(std::memory_order_relaxed); }

    void insert(size_t row, double distance, i32 center) {
        double* const distances = distances_ + row * count;
        i32* const indices = indices_ + row * count;
        State& state = states_[row];
        while (state.is_locked.exchange(true, std::memory_order_acquire)) continue;
        size_t place = count;
        for (; place && std::pair(distance, u32(center)) <
                            std::pair(distances[place - 1], u32(indices[place - 1]));
             place--)
            if (place < count)
                distances[place] = distances[place - 1], indices[place] = indices[place - 1];
        if (place < count) distances[place] = distance, indices[place] = center;
        state.limit.store(distances[count - 1], std::memory_order_relaxed);
        state.is_locked.store(false, std::memory_order_release);
    }

   private:
    struct State {
        std::atomic<double> limit = kNoLimit;
        std::atomic<bool> is_locked = false;
    };

    double* const distances_;
    i32* const indices_;
    const std::unique_ptr<State[]> states_;
};

struct NearestInGroup : Reducer {
    NearestLists& lists;
    const i32* members;

    double limit(size_t row) const { return lists.limit(row); }
    void found(size_t row, u32 slot, double distance) {
        lists.insert(row, distance, members[slot]);
    }
};

// For each group, the rows that have it among some of their probes, in ascending order.
class RowsByGroup {
   public:
    // A counting sort, in which each stripe of the rows has its own counts.
    RowsByGroup(nb::handle map_tasks, const Probes& probes, Span ranks, size_t groups)
        : stripes_(std::clamp<size_t>(probes.n / (16 * groups + 4096), 1, 64)),
          groups_(groups),
          places_(stripes_ * groups) {
        const double nanoseconds = 3.0 * probes.n * (ranks.end - ranks.first) / stripes_;
        const auto for_each_visit = [&](auto visit) {
            run_loop(map_tasks, stripes_, nanoseconds, [&](Span some, size_t) {
                for (size_t stripe = some.first; stripe < some.end; stripe++) {
                    const size_t end = (stripe + 1) * probes.n / stripes_;
                    for (size_t row = stripe * probes.n / stripes_; row < end; row++)
                        for (size_t rank = ranks.first; rank < ranks.end; rank++) {
                            const i32 group = probes.groups[row * probes.each + rank];
                            require(group < i64(groups), "there is no such group");
                            if (group >= 0) visit(places_[stripe * groups + group], row);
                        }
                }
            });
        };
        for_each_visit([](size_t& count, u32) { count++; });
        size_t total = 0;
        for (size_t group = 0; group < groups; group++)
            for (size_t at = group; at < places_.size(); at += groups)
                total += std::exchange(places_[at], total);
        rows_.reset(new u32[total]);
        for_each_visit([&](size_t& place, u32 row) { rows_[place++] = row; });
    }

    std::span<const u32> of(size_t group) const {
        const size_t* ends = &places_[(stripes_ - 1) * groups_];
        return {rows_.get() + (group ? ends[group - 1] : 0), rows_.get() + ends[group]};
    }

   private:
    const size_t stripes_, groups_;
    std::vector<size_t> places_;  // [stripe, group]: in the end, where its rows end
    std::unique_ptr<u32[]> rows_;
};

template <class Real>
void search_group(const Rows& rows, const CodedRows& coded, const GroupedCenters<Real>& centers,
                  size_t group, std::span<const u32> visitors, bool is_first, NearestLists& lists) {
    const std::span<const i32> members = centers.of(group);
    Panels<Real> panels(centers.centering, centers.screen, kSquared, members.size());
    std::vector<u32> slots(members.size());
    std::iota(slots.begin(), slots.end(), 0);
    for (const u32 slot : slots)
        std::copy_n(centers.values + members[slot] * rows.d, rows.d, panels[slot]);
    panels.encode(slots);
    NearestInGroup reducer{{}, lists, members.data()};
    // A row's first group stores a batch's bounds, which should stay in the cache.
    const size_t batch_rows = kTileRows * std::clamp<size_t>(4096 / members.size(), 4, 16);
    CenterSearch(rows, panels, reducer, batch_rows, coded)
        .run(visitors, is_first ? std::min(lists.count, members.size()) : 0);
}

// Every row's first group is searched before any other, as that gives nearly its final limit.
template <class Real>
void search_groups(nb::handle map_tasks, double pair_nanoseconds, const Rows& rows,
                   const CodedRows& coded, const GroupedCenters<Real>& centers,
                   const Probes& probes, NearestLists& lists) {
    constexpr size_t kTaskRows = 4096;  // beside so many, laying out the centres costs little
    for (const Span ranks : {Span{0, std::min<size_t>(probes.each, 1)}, Span{1, probes.each}}) {
        if (ranks.first >= ranks.end) continue;
        const RowsByGroup by_group(map_tasks, probes, ranks, centers.groups());
        std::vector<std::pair<size_t, std::span<const u32>>> tasks;
        double pairs = 0;
        for (size_t group = 0; group < centers.groups(); group++) {
            const std::span<const u32> all = by_group.of(group);
            const size_t size = centers.of(group).size(), n = size ? all.size() : 0;
            const size_t parts = (n + kTaskRows - 1) / kTaskRows;
            for (size_t part = 0; part < parts; part++)
                tasks.push_back({group, {&all[part * n / parts], all.data() + (part + 1) * n / parts}});
            pairs += double(n) * (size + kTileLanes);
        }
        if (tasks.empty()) continue;
        run_loop(map_tasks, tasks.size(), pair_nanoseconds * pairs / tasks.size(),
                 [&](Span some, size_t) {
                     for (size_t task = some.first; task < some.end; task++)
                         search_group(rows, coded, centers, tasks[task].first, tasks[task].second,
                                      ranks.first == 0, lists);
                 });
    }
}

}  // namespace gpukm::GPUKM_ISA
