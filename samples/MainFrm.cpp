#include "MainFrm.h"

#include <algorithm>

// Macros keep each step on the line that uses it. Each counts itself.
#define GREATER(a, b) (++m_counts.comparisons, (a) > (b))
#define SWAP(a, b) { const int held = (a); (a) = (b); (b) = held; ++m_counts.swaps; }

SortCounts CMainFrame::OnSort(Algorithm algorithm, const std::vector<int>& items)
{
    m_items = items;
    m_spare.resize(items.size());
    m_counts = {};
    const int count = static_cast<int>(items.size());
    switch (algorithm) {
    case Algorithm::Quick:
        QuickSort(m_items.data(), count);
        break;
    case Algorithm::Comb:
        CombSort(m_items.data(), count);
        break;
    case Algorithm::Heap:
        HeapSort(m_items.data(), count);
        break;
    case Algorithm::Merge:
        MergeSort(m_items.data(), m_spare.data(), count);
        break;
    case Algorithm::Bubble:
        BubbleSort(m_items.data(), count);
        break;
    }
    return m_counts;
}

void CMainFrame::QuickSort(int* items, int count)
{
    while (count > 1) {
        const int pivot = Partition(items, count);
        QuickSort(items, pivot);
        items += pivot + 1;
        count -= pivot + 1;
    }
}

int CMainFrame::Partition(int* items, int count)
{
    const int last = count - 1;
    SWAP(items[count / 2], items[last]);
    int smaller = 0;
    for (int i = 0; i < last; ++i) {
        if (GREATER(items[last], items[i])) {
            SWAP(items[i], items[smaller]);
            ++smaller;
        }
    }
    SWAP(items[smaller], items[last]);
    return smaller;
}

void CMainFrame::CombSort(int* items, int count)
{
    int gap = count;
    bool swapped = true;
    while (gap > 1 || swapped) {
        gap = std::max(1, gap * 10 / 13);
        swapped = false;
        for (int i = 0; i + gap < count; ++i) {
            if (GREATER(items[i], items[i + gap])) {
                SWAP(items[i], items[i + gap]);
                swapped = true;
            }
        }
    }
}

void CMainFrame::HeapSort(int* items, int count)
{
    for (int root = count / 2 - 1; root >= 0; --root)
        SiftDown(items, root, count);
    for (int end = count - 1; end > 0; --end) {
        SWAP(items[0], items[end]);
        SiftDown(items, 0, end);
    }
}

void CMainFrame::SiftDown(int* items, int root, int count)
{
    for (int child = 2 * root + 1; child < count; child = 2 * root + 1) {
        if (child + 1 < count && GREATER(items[child + 1], items[child]))
            ++child;
        if (!GREATER(items[child], items[root]))
            break;
        SWAP(items[root], items[child]);
        root = child;
    }
}

void CMainFrame::MergeSort(int* items, int* spare, int count)
{
    if (count < 2)
        return;
    const int middle = count / 2;
    MergeSort(items, spare, middle);
    MergeSort(items + middle, spare, count - middle);
    Merge(items, spare, middle, count);
}

void CMainFrame::Merge(int* items, int* spare, int middle, int count)
{
    int left = 0;
    int right = middle;
    int filled = 0;
    while (left < middle) {
        if (right < count && GREATER(items[left], items[right]))
            spare[filled++] = items[right++];
        else
            spare[filled++] = items[left++];
    }
    std::copy(spare, spare + filled, items);
}

void CMainFrame::BubbleSort(int* items, int count)
{
    for (int last = count - 1; last > 0; --last) {
        for (int i = 0; i < last; ++i) {
            if (GREATER(items[i], items[i + 1]))
                SWAP(items[i], items[i + 1]);
        }
    }
}
