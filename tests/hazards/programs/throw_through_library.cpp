#include "hazard.h"

static int budget;

KEEP int compare(const void *a, const void *b)
{
    COUNT();
    if (--budget == 0)
        throw 7;
    return *(const int *)a - *(const int *)b;
}

KEEP void sort_items()
{
    COUNT();
    int items[32];
    for (int i = 0; i < 32; i++)
        items[i] = i * 13 % 32;
    qsort(items, 32, sizeof *items, compare);
    BARRIER();
}

KEEP void afterwards() { COUNT(); }

int main()
{
    int caught = 0;
    for (int n = 1; n <= 300; n++) {
        budget = n;
        try {
            sort_items();
        } catch (int) {
            caught++;
        }
        afterwards();
    }
    printf("%d\n", caught);
    report_calls();
}
