/* Prints the megabytes of address space that views of shared memory take. */
#include <stdio.h>
#include <windows.h>

int main(void)
{
    MEMORY_BASIC_INFORMATION region;
    size_t total = 0;
    for (char *address = 0; VirtualQuery(address, &region, sizeof region); address += region.RegionSize)
        if (region.State != MEM_FREE && region.Type == MEM_MAPPED)
            total += region.RegionSize;
    printf("%d\n", (int)(total >> 20));
    return 0;
}
