#pragma once

#include <cstddef>
#include <vector>

// An optimiser would merge these small functions into their callers, leaving no calls to count.
#if defined(_MSC_VER)
#define NOINLINE __declspec(noinline)
#else
#define NOINLINE __attribute__((noinline))
#endif

enum class Algorithm { Quick, Comb, Heap, Merge, Bubble };

struct SortCounts {
    unsigned long long comparisons;
    unsigned long long swaps;
};

// The application's main frame: it holds the items and sorts them on command.
class CMainFrame {
public:
    NOINLINE SortCounts OnSort(Algorithm algorithm, const std::vector<int>& items);
    const std::vector<int>& Items() const { return m_items; }

private:
    NOINLINE void QuickSort(int* items, int count);
    NOINLINE int Partition(int* items, int count);
    NOINLINE void CombSort(int* items, int count);
    NOINLINE void HeapSort(int* items, int count);
    NOINLINE void SiftDown(int* items, int root, int count);
    NOINLINE void MergeSort(int* items, int* spare, int count);
    NOINLINE void Merge(int* items, int* spare, int middle, int count);
    NOINLINE void BubbleSort(int* items, int count);

    std::vector<int> m_items;
    std::vector<int> m_spare;
    // Volatile, so that every step really runs and the counts can be held against a profile.
    volatile unsigned m_comparisons = 0;
    volatile unsigned m_swaps = 0;
};
