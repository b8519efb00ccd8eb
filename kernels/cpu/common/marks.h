// A set of small numbers, as bits. It sorts them and drops repeats faster than comparisons do.
#pragma once

#include <bit>
#include <vector>

#include "common/base.h"

namespace gpukm {

class Marks {
   public:
    explicit Marks(size_t bound) : words_(bound / 64 + 1) {}

    // Threads may call this at once.
    void add(u32 number) {
        __atomic_fetch_or(&words_[number / 64], u64{1} << number % 64, __ATOMIC_RELAXED);
    }

    // The numbers in ascending order. The set is left empty.
    std::vector<i32> take() {
        std::vector<i32> numbers;
        for (size_t word = 0; word < words_.size(); word++) {
            if (!words_[word]) continue;
            for (u64 bits = words_[word]; bits; bits &= bits - 1)
                numbers.push_back(64 * word + std::countr_zero(bits));
            words_[word] = 0;
        }
        return numbers;
    }

   private:
    std::vector<u64> words_;
};

}  // namespace gpukm
