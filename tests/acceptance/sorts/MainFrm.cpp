// Stands in for the sample's file of this name, where a test needs every call to be a real one, and every
// step to stay on its line.
#include "../../../samples/MainFrm.h"

#include <algorithm>

#define KEEP __attribute__((noinline))
#define COUNT(steps) ++*static_cast<volatile unsigned long long*>(&m_counts.steps)
#define GREATER(a, b) (COUNT(comparisons), (a) > (b))
#define SWAP(a, b) { const int held = (a); (a) = (b); (b) = held; COUNT(swaps); }

KEEP SortCounts CMainFrame::OnSort(Algorithm algorithm, const std::vector<int>& items)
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

KEEP void CMainFrame::QuickSort(int* items, int count)
{
    while (count > 1) {
        const int pivot = Partition(items, count);
        QuickSort(items, pivot);
        items += pivot + 1;
        count -= pivot + 1;
    }
}

KEEP int CMainFrame::Partition(int* items, int count)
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

KEEP void CMainFrame::CombSort(int* items, int count)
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

KEEP void CMainFrame::HeapSort(int* items, int count)
{
    for (int root = count / 2 - 1; root >= 0; --root)
        SiftDown(items, root, count);
    for (int end = count - 1; end > 0; --end) {
        SWAP(items[0], items[end]);
        SiftDown(items, 0, end);
    }
}

KEEP void CMainFrame::SiftDown(int* items, int root, int count)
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

KEEP void CMainFrame::MergeSort(int* items, int* spare, int count)
{
    if (count < 2)
        return;
    const int middle = count / 2;
    MergeSort(items, spare, middle);
    MergeSort(items + middle, spare, count - middle);
    Merge(items, spare, middle, count);
}

KEEP void CMainFrame::Merge(int* items, int* spare, int middle, int count)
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

KEEP void CMainFrame::BubbleSort(int* items, int count)
{
    // Through a volatile pointer the optimiser cannot mix the code of neighbouring lines.
    volatile int* const first = items;
    for (volatile int* last = first + count - 1; last > first; --last) {
        for (volatile int* item = first; item < last; ++item) {
            if (GREATER(item[0], item[1]))
                SWAP(item[0], item[1]);
        }
    }
}
