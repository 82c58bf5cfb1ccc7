#pragma once

#include <cstddef>
#include <vector>

enum class Algorithm { Quick, Comb, Heap, Merge, Bubble };

struct SortCounts {
    unsigned long long comparisons;
    unsigned long long swaps;
};

// The application's main frame: it holds the items and sorts them on command.
class CMainFrame {
public:
    SortCounts OnSort(Algorithm algorithm, const std::vector<int>& items);
    const std::vector<int>& Items() const { return m_items; }

private:
    void QuickSort(int* items, int count);
    int Partition(int* items, int count);
    void CombSort(int* items, int count);
    void HeapSort(int* items, int count);
    void SiftDown(int* items, int root, int count);
    void MergeSort(int* items, int* spare, int count);
    void Merge(int* items, int* spare, int middle, int count);
    void BubbleSort(int* items, int count);

    std::vector<int> m_items;
    std::vector<int> m_spare;
    SortCounts m_counts{};
};
